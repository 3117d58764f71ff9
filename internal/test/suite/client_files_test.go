package suite_test

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
)

func TestKeysAndTLSFilesFromAConfigFile(t *testing.T) {
	asMereUser(t, func(t *testing.T, a *application, user rocketmq.Credentials) {
		pair := a.cc.TLS.Certificates[0]
		key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
		a.must(err)
		both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)

		a.cc.Credentials, a.cc.TLS = nil, nil
		a.must(json.Unmarshal(fmt.Appendf(nil, `{"credentials": {"accessKey": %q, "secretKey": %q}, "tls": {"caFile": %q, "certFile": %q}}`,
			user.AccessKey, user.SecretKey, tempFile(t, a.c.AuthorityPEM()), tempFile(t, string(both))), &a.cc))
		a.deadLetter("%DLQ%" + a.group)
		a.must(a.failure(nil))
	})
}

func TestCommandNamesTheFlagOfABadTLSFile(t *testing.T) {
	t.Parallel()
	sh, notPEM := shell{t: t}.with("NAMESRV_ADDR="+brokertest.Start(t).NamesrvAddr()), tempFile(t, "text")
	for _, flag := range []string{"--tls-ca", "--tls-cert", "--tls-key"} {
		for _, args := range [][]string{{"cluster"}, {"send", "orders", "paid"}, {"consume", "orders"}} {
			_, stderr := sh.exits(2, append(args, flag, notPEM)...)
			sh.shows(stderr, flag+":")
		}
	}
}

package suite_test

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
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

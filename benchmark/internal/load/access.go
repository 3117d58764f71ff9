package load

import (
	"crypto/tls"
	"crypto/x509"

	"github.com/rocketmqgo/rocketmq-go"
)

// Access is how to reach a cluster. A secure one has all the fields, and any other only the first.
type Access struct {
	NamesrvAddr          string
	AuthorityPEM         string
	AccessKey, SecretKey string
}

// Secure reports whether the cluster demands TLS and signed requests.
func (a Access) Secure() bool { return a.AccessKey != "" }

// ClientConfig returns the settings for our client.
func (a Access) ClientConfig() rocketmq.ClientConfig {
	cc := rocketmq.ClientConfig{NamesrvAddr: a.NamesrvAddr}
	if a.Secure() {
		cc.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		cc.TLS.RootCAs.AppendCertsFromPEM([]byte(a.AuthorityPEM))
		cc.Credentials = rocketmq.Credentials{AccessKey: a.AccessKey, SecretKey: a.SecretKey}
	}
	return cc
}

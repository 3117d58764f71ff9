package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"time"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
)

// site is what a cluster's operator hands to an application.
type site struct {
	namesrvAddr          string
	accessKey, secretKey string
	authorityPEM         []byte
	certificate          tls.Certificate
}

// openSite starts an embedded broker that demands all of it, unless NAMESRV_ADDR is set.
func openSite() (_ site, stop func()) {
	if addr := os.Getenv("NAMESRV_ADDR"); addr != "" {
		authority, err := os.ReadFile(os.Getenv("TLS_CA"))
		demo.Check(err)
		certificate, err := tls.LoadX509KeyPair(os.Getenv("TLS_CERT"), os.Getenv("TLS_KEY"))
		demo.Check(err)
		return site{addr, os.Getenv("ACCESS_KEY"), os.Getenv("SECRET_KEY"), authority, certificate}, func() {}
	}

	certificate, authority := selfSigned()
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(authority)
	user := broker.User{
		AccessKey: "shop-app", SecretKey: rand.Text(),
		Topics: map[string]broker.Rights{"shop%orders": broker.Pub | broker.Sub},
		Groups: map[string]broker.Rights{"shop%billing": broker.Sub},
	}
	cc, stop := demo.StartWith(broker.Config{
		Users: []broker.User{user},
		TLS:   &tls.Config{Certificates: []tls.Certificate{certificate}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert},
	}, "shop%orders")
	return site{cc.NamesrvAddr, user.AccessKey, user.SecretKey, authority, certificate}, stop
}

// selfSigned makes one certificate that stands in for the authority, the servers and the client.
func selfSigned() (_ tls.Certificate, asPEM []byte) {
	public, private, err := ed25519.GenerateKey(nil)
	demo.Check(err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	demo.Check(err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

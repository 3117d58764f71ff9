// Package testcert makes throwaway certificates for TLS on loopback.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
)

// A Set is an authority and one certificate from it, good for both ends of a loopback connection.
type Set struct {
	AuthorityPEM   string
	CertificatePEM string
	KeyPEM         string // PKCS #8, the only form that RocketMQ reads

	roots *x509.CertPool
	leaf  tls.Certificate
}

// New makes a set that no other set trusts.
func New() (*Set, error) {
	authority, err := issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "test authority"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	leaf, err := issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, authority)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(leaf.PrivateKey)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(authority.Leaf)
	return &Set{
		AuthorityPEM:   encode("CERTIFICATE", authority.Leaf.Raw),
		CertificatePEM: encode("CERTIFICATE", leaf.Leaf.Raw),
		KeyPEM:         encode("PRIVATE KEY", key),
		roots:          roots,
		leaf:           *leaf,
	}, nil
}

// ClientConfig trusts the authority and presents the certificate.
func (s *Set) ClientConfig() *tls.Config {
	return &tls.Config{RootCAs: s.roots, Certificates: []tls.Certificate{s.leaf}}
}

// ServerConfig presents the certificate and demands one from the same authority.
func (s *Set) ServerConfig() *tls.Config {
	return &tls.Config{ClientCAs: s.roots, ClientAuth: tls.RequireAndVerifyClientCert, Certificates: []tls.Certificate{s.leaf}}
}

// WriteFiles stores the set in dir, and returns settings that serve a client as well as a server.
func (s *Set) WriteFiles(dir string) (rocketmq.TLSFiles, error) {
	files := rocketmq.TLSFiles{CAFile: filepath.Join(dir, "ca.pem"), CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	return files, errors.Join(
		os.WriteFile(files.CAFile, []byte(s.AuthorityPEM), 0o600),
		os.WriteFile(files.CertFile, []byte(s.CertificatePEM), 0o600),
		os.WriteFile(files.KeyFile, []byte(s.KeyPEM), 0o600),
	)
}

// issue gives template a new key and has issuer sign it; without an issuer it signs itself.
func issue(template *x509.Certificate, issuer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().AddDate(1, 0, 0)
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, err
	}
	parsed, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: parsed}, err
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

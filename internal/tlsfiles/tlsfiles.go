// Package tlsfiles turns a rocketmq.TLSFiles into the tls.Config of a client or a server.
package tlsfiles

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"io"
	"os"
	"strings"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// maxFileSize is many times that of a bundle of all public authorities.
const maxFileSize = 4 << 20

// Contents is a TLSFiles with its files read. Two are equal if they make
// the same connections, whatever the paths. The zero value means no TLS.
type Contents struct {
	enabled, skipVerify           bool
	serverName                    string
	authorities, certificate, key string // in PEM
}

// Read reads the files. It refuses to enable TLS beside given, the config's TLS field, as one would have no effect.
func Read(files rocketmq.TLSFiles, given *tls.Config) (Contents, error) {
	ca, certificate, key := strings.TrimSpace(files.CAFile), strings.TrimSpace(files.CertFile), strings.TrimSpace(files.KeyFile)
	c := Contents{serverName: strings.TrimSpace(files.ServerName), skipVerify: files.InsecureSkipVerify}
	c.enabled = c.skipVerify || c.serverName+ca+certificate+key != ""
	if files.Enabled != nil {
		c.enabled = *files.Enabled
	}
	switch {
	case !c.enabled:
		return Contents{}, nil
	case given != nil:
		return Contents{}, invalid.Field("TLS", "set either it or TLSFiles")
	case certificate == "" && key != "":
		return Contents{}, invalid.Field("TLSFiles.KeyFile", "it needs CertFile")
	}
	err := cmp.Or(
		read(&c.authorities, "TLSFiles.CAFile", ca),
		read(&c.certificate, "TLSFiles.CertFile", certificate),
		read(&c.key, "TLSFiles.KeyFile", key),
	)
	return c, err
}

func read(into *string, field, path string) error {
	if path == "" {
		return nil
	}
	if strings.Contains(path, "-----BEGIN") { // the error of Open would repeat a private key
		return invalid.Field(field, "it is the path of a PEM file, not the file's text")
	}
	file, err := os.Open(path)
	if err != nil {
		return invalid.Field(field, err.Error())
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	*into = strings.TrimPrefix(string(data), "\uFEFF")
	switch {
	case err != nil:
		return invalid.Field(field, err.Error())
	case len(data) > maxFileSize:
		return invalid.Fieldf(field, "%q is larger than 4 MiB", path)
	case !strings.Contains(*into, "-----BEGIN"):
		return invalid.Fieldf(field, "%q is not in PEM format", path)
	}
	return nil
}

// Client returns a client's config, or nil for no TLS.
func (c Contents) Client() (*tls.Config, error) {
	if !c.enabled {
		return nil, nil
	}
	config := &tls.Config{ServerName: c.serverName, InsecureSkipVerify: c.skipVerify}
	if c.authorities != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(c.authorities)) {
			return nil, invalid.Field("TLSFiles.CAFile", "it has no certificate")
		}
	}
	if c.certificate != "" {
		pair, err := tls.X509KeyPair([]byte(c.certificate), []byte(cmp.Or(c.key, c.certificate)))
		if err != nil {
			return nil, invalid.Fieldf("TLSFiles.CertFile", "it makes no pair with KeyFile: %v", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// Server returns a server's config, or nil for no TLS. With authorities, it requires a certificate of each client.
func (c Contents) Server() (*tls.Config, error) {
	client, err := c.Client()
	switch {
	case client == nil:
		return nil, err
	case c.certificate == "":
		return nil, invalid.Field("TLSFiles.CertFile", "a server needs one")
	case c.serverName != "" || c.skipVerify:
		return nil, invalid.Field("TLSFiles", "ServerName and InsecureSkipVerify are for clients")
	}
	config := &tls.Config{Certificates: client.Certificates, ClientCAs: client.RootCAs}
	if config.ClientCAs != nil {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config, nil
}

package rocketmq

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// TLSFiles sets up TLS from PEM files. It is the "tls" section of a config file.
// Setting any field turns TLS on, unless Enabled is false. The files are read
// when a client is made, and a relative path starts at the working directory.
type TLSFiles struct {
	// Enabled is needed only for TLS with no other setting, or to turn off a section that has some.
	Enabled *bool `json:",omitempty" toml:",omitempty" yaml:",omitempty"`

	// CAFile has the authorities that may vouch for a server. Default: the system's.
	CAFile string

	// CertFile is the certificate for mutual TLS, and KeyFile its key, unless that is in CertFile too.
	CertFile string
	KeyFile  string

	// ServerName is the name that every server's certificate must have. Default: the host that is dialled.
	ServerName string

	// InsecureSkipVerify accepts any server, such as a broker in RocketMQ's TLS test mode.
	InsecureSkipVerify bool
}

// UnmarshalJSON takes the fields, or true or false for Enabled alone. A section that was meant to
// turn TLS on must not leave it off, so an unknown key is an error and an empty section means true.
func (f *TLSFiles) UnmarshalJSON(data []byte) error {
	var section any
	if err := json.Unmarshal(data, &section); err != nil {
		return invalidTLSSection(err.Error())
	}
	switch section := section.(type) {
	case nil:
	case bool:
		f.Enabled = &section
	case map[string]any:
		if len(section) == 0 {
			f.Enabled = new(true)
		}
		type fields TLSFiles // without this method
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode((*fields)(f)); err != nil {
			return invalidTLSSection(err.Error())
		}
	default:
		return invalidTLSSection("it is a single value")
	}
	return nil
}

func invalidTLSSection(cause string) error {
	const want = "true, false, or a section with Enabled, CAFile, CertFile, KeyFile, ServerName or InsecureSkipVerify"
	return &InvalidError{Field: "TLS", Reason: fmt.Sprintf("%.200s; want %s", cause, want)}
}

// UnmarshalYAML is [TLSFiles.UnmarshalJSON] for the YAML libraries.
func (f *TLSFiles) UnmarshalYAML(decode func(any) error) error {
	if enabled := false; decode(&enabled) == nil {
		return f.UnmarshalTOML(enabled)
	}
	var section map[string]any
	if err := decode(&section); err != nil {
		return invalidTLSSection(err.Error())
	}
	return f.UnmarshalTOML(section)
}

// UnmarshalTOML is [TLSFiles.UnmarshalJSON] for BurntSushi/toml.
func (f *TLSFiles) UnmarshalTOML(section any) error {
	data, err := json.Marshal(section)
	if err != nil {
		return invalidTLSSection(err.Error())
	}
	return f.UnmarshalJSON(data)
}

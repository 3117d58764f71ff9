package rocketmq

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
)

// CredentialsProvider gives the keys that sign a request. It is asked for every
// request, from many goroutines, so it should answer from a cache. The context
// ends when the request's time is up; an error or a panic fails the request.
type CredentialsProvider interface {
	Credentials(ctx context.Context) (Credentials, error)
}

// Credentials are one account's keys. With ACL 2.0 (RocketMQ 5.x) they are the
// user's name and password. Printing, logging or marshalling them shows only
// AccessKey, so what was marshalled cannot sign until it is given its SecretKey again.
type Credentials struct {
	AccessKey     string
	SecretKey     string
	SecurityToken string // for temporary keys; optional
}

// Credentials returns c, so that fixed keys are their own provider.
func (c Credentials) Credentials(context.Context) (Credentials, error) { return c, nil }

// Format hides the secrets from every fmt verb.
func (c Credentials) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "{AccessKey:%s}", c.AccessKey)
}

// LogValue hides the secrets from slog.
func (c Credentials) LogValue() slog.Value { return slog.StringValue(c.AccessKey) }

// MarshalJSON leaves the secrets out.
func (c Credentials) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct{ AccessKey string }{c.AccessKey})
}

// MarshalYAML leaves the secrets out.
func (c Credentials) MarshalYAML() (any, error) { return struct{ AccessKey string }{c.AccessKey}, nil }

// MarshalText hides the secrets from the other encoders, such as those of TOML.
func (c Credentials) MarshalText() ([]byte, error) { return []byte(c.AccessKey), nil }

// CredentialsFunc makes a function a [CredentialsProvider].
type CredentialsFunc func(ctx context.Context) (Credentials, error)

// Credentials calls f.
func (f CredentialsFunc) Credentials(ctx context.Context) (Credentials, error) { return f(ctx) }

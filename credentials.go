package rocketmq

import (
	"context"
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
// user's name and password. Printing or logging them shows only AccessKey.
type Credentials struct {
	AccessKey     string
	SecretKey     string `json:"-"`
	SecurityToken string `json:"-"` // for temporary keys; optional
}

// Credentials returns c, so that fixed keys are their own provider.
func (c Credentials) Credentials(context.Context) (Credentials, error) { return c, nil }

// Format hides the secrets from every fmt verb.
func (c Credentials) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "{AccessKey:%s}", c.AccessKey)
}

// LogValue hides the secrets from slog.
func (c Credentials) LogValue() slog.Value { return slog.StringValue(c.AccessKey) }

// CredentialsFunc makes a function a [CredentialsProvider].
type CredentialsFunc func(ctx context.Context) (Credentials, error)

// Credentials calls f.
func (f CredentialsFunc) Credentials(ctx context.Context) (Credentials, error) { return f(ctx) }

package consumer

import (
	"fmt"
	"log/slog"

	"github.com/rocketmqgo/rocketmq-go/internal/redact"
)

// Without these, the methods of the embedded ClientConfig would show only its own fields.

// String shows the settings, without a password or a query in NamesrvURL.
func (c PushConfig) String() string { return fmt.Sprintf("%+v", redact.Config(c)) }

// GoString is the same as String.
func (c PushConfig) GoString() string { return c.String() }

// LogValue shows slog what String does.
func (c PushConfig) LogValue() slog.Value { return slog.AnyValue(redact.Config(c)) }

// String shows the settings, without a password or a query in NamesrvURL.
func (c PullConfig) String() string { return fmt.Sprintf("%+v", redact.Config(c)) }

// GoString is the same as String.
func (c PullConfig) GoString() string { return c.String() }

// LogValue shows slog what String does.
func (c PullConfig) LogValue() slog.Value { return slog.AnyValue(redact.Config(c)) }

// String shows the settings, without a password or a query in NamesrvURL.
func (c SimpleConfig) String() string { return fmt.Sprintf("%+v", redact.Config(c)) }

// GoString is the same as String.
func (c SimpleConfig) GoString() string { return c.String() }

// LogValue shows slog what String does.
func (c SimpleConfig) LogValue() slog.Value { return slog.AnyValue(redact.Config(c)) }

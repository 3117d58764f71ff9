package admin

import (
	"fmt"
	"log/slog"

	"github.com/rocketmqgo/rocketmq-go/internal/redact"
)

// Without these, the methods of the embedded ClientConfig would show only its own fields.

// String shows the settings, without a password or a query in NamesrvURL.
func (c Config) String() string { return fmt.Sprintf("%+v", redact.Config(c)) }

// GoString is the same as String.
func (c Config) GoString() string { return c.String() }

// LogValue shows slog what String does.
func (c Config) LogValue() slog.Value { return slog.AnyValue(redact.Config(c)) }

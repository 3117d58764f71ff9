package rocketmq

import (
	"fmt"
	"log/slog"

	"github.com/rocketmqgo/rocketmq-go/internal/redact"
)

// String shows the settings, without a password or a query in NamesrvURL.
func (c ClientConfig) String() string { return fmt.Sprintf("%+v", redact.Config(c)) }

// GoString is the same as String.
func (c ClientConfig) GoString() string { return c.String() }

// LogValue shows slog what String does.
func (c ClientConfig) LogValue() slog.Value { return slog.AnyValue(redact.Config(c)) }

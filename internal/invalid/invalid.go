// Package invalid makes the errors for settings and arguments that the SDK refuses.
// Its checks return nil for a good value, so that cmp.Or gives the first failure of several.
package invalid

import (
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
)

// Field returns a *rocketmq.InvalidError.
func Field(field, reason string) error { return &rocketmq.InvalidError{Field: field, Reason: reason} }

// Fieldf is [Field] with a formatted reason.
func Fieldf(field, format string, args ...any) error {
	return Field(field, fmt.Sprintf(format, args...))
}

// Unless is [Field], or nil if ok.
func Unless(ok bool, field, reason string) error {
	if ok {
		return nil
	}
	return Field(field, reason)
}

// Negative refuses a number below 0.
func Negative[N ~int | ~int64](field string, n N) error {
	return Unless(n >= 0, field, "it is negative")
}

// Duration refuses a duration that is negative, or so short that it must be a bare
// number of seconds or milliseconds, which Go and many loaders take for nanoseconds.
func Duration(field string, d time.Duration) error {
	if d <= 0 || d >= time.Millisecond {
		return Negative(field, d)
	}
	return Fieldf(field, "it is %v, and must be at least 1ms; a number without a unit counts as nanoseconds", d)
}

// Outside refuses a number below 0 or above most.
func Outside[N ~int | ~int64](field string, n, most N) error {
	if n >= 0 && n <= most {
		return nil
	}
	return Field(field, fmt.Sprintf("%d is not between 0 and %d", n, most))
}

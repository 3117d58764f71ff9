package redact_test

import (
	"testing"

	"github.com/rocketmqgo/rocketmq-go/internal/redact"
)

func TestURL(t *testing.T) {
	for text, want := range map[string]string{
		"":                               "",
		"http://conf:8080/nsaddr":        "http://conf:8080/nsaddr",
		"https://app:secret@conf/nsaddr": "https://xxxxx@conf/nsaddr",
		"http://secret@conf":             "http://xxxxx@conf",
		"http://conf/ns?token=secret":    "http://conf/ns?xxxxx",
		"http://app:1/se@c#ret@conf":     "http://xxxxx@conf",
		"http://app:sec?ret@conf":        "http://xxxxx",
		"app:sec://ret@conf":             "xxxxx@conf",
	} {
		if got := redact.URL(text); got != want {
			t.Errorf("%q is shown as %q, want %q", text, got, want)
		}
	}
}

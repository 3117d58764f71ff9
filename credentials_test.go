package rocketmq_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
)

func TestSecretsAreNeverPrinted(t *testing.T) {
	keys := rocketmq.Credentials{AccessKey: "app", SecretKey: "hunter2", SecurityToken: "t0k3n"}
	var out strings.Builder
	for _, value := range []any{keys, &keys, []rocketmq.Credentials{keys}, rocketmq.ClientConfig{Credentials: keys}, &rocketmq.ClientConfig{Credentials: &keys}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
			fmt.Fprintf(&out, verb+"\n", value)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
	}
	if err := json.NewEncoder(&out).Encode(keys); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(out.String()) {
		if strings.Contains(line, "hunter2") || strings.Contains(line, "t0k3n") {
			t.Errorf("printed %s", line)
		}
	}
	if got := fmt.Sprint(keys); got != "{AccessKey:app}" {
		t.Errorf("printed %s", got)
	}
}

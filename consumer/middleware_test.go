package consumer_test

import (
	"context"
	"slices"
	"testing"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

func TestLoggingMiddlewareWithoutALoggerUsesTheDefault(t *testing.T) {
	log := logtest.NewGlobal()
	defer logrus.StandardLogger().ReplaceHooks(logrus.LevelHooks{})
	acceptAll := func(context.Context, []*rocketmq.Delivery) error { return nil }
	must(t, consumer.LogMessages(nil)(accept)(t.Context(), &rocketmq.Delivery{Group: "single"}))
	must(t, consumer.LogBatches(nil)(acceptAll)(t.Context(), []*rocketmq.Delivery{{Group: "batch"}}))
	for _, group := range []string{"single", "batch"} {
		if !slices.ContainsFunc(log.AllEntries(), func(e *logrus.Entry) bool { return e.Data["group"] == group }) {
			t.Errorf("nothing was logged for %s", group)
		}
	}
}

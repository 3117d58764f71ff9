package wakeup_test

import (
	"testing"

	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

func TestNotificationsThatPileUpCountAsOne(t *testing.T) {
	s := wakeup.New()
	s.Notify()
	s.Notify()
	if len(s) != 1 {
		t.Errorf("%d are waiting", len(s))
	}
}

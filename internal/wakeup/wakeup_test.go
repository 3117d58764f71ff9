package wakeup_test

import (
	"context"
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

func TestWaitPrefersANotificationToAnEndedContext(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	s := wakeup.New()
	s.Notify()
	if first, second := s.Wait(ended), s.Wait(ended); !first || second {
		t.Errorf("one notification was waited for twice, with %v and %v", first, second)
	}
}

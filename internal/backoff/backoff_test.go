package backoff_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
)

func TestDelaysDoubleUpToMaxUntilReset(t *testing.T) {
	pace := backoff.Backoff{Min: time.Second, Max: 5 * time.Second}
	for range 100 {
		for _, seconds := range []int{1, 2, 4, 5, 5} {
			if got, full := pace.Next(), time.Duration(seconds)*time.Second; got > full || got < full*3/4 {
				t.Fatalf("got %v, want up to a quarter less than %v", got, full)
			}
		}
		pace.Reset()
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if !backoff.Sleep(ctx, time.Second) || backoff.Sleep(ctx, time.Hour) || time.Since(began) != time.Minute {
			t.Errorf("slept for %v", time.Since(began))
		}
	})
}

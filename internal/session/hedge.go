package session

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
)

// hedgeDelay is how long one server is waited for before the next is asked too.
const hedgeDelay = 200 * time.Millisecond

// FirstAnswer asks the targets in order and returns the first success. It moves
// on when one fails or is slow, so a frozen server costs a moment and not a
// timeout. A refusal ranks above other errors, and once there is one, silent
// targets are not waited for.
func FirstAnswer[T any](ctx context.Context, targets []string, ask func(ctx context.Context, target string) (T, error)) (T, error) {
	if len(targets) == 1 {
		return ask(ctx, targets[0])
	}
	type answer struct {
		value T
		err   error
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	answers := make(chan answer, len(targets))
	best := answer{err: rocketmq.ErrBrokerUnavailable}
	for waiting := 0; waiting > 0 || len(targets) > 0; {
		if len(targets) > 0 {
			target := targets[0]
			targets, waiting = targets[1:], waiting+1
			asking.Go(func() {
				value, err := ask(ctx, target)
				answers <- answer{value, err}
			})
		}
		_, refused := errors.AsType[*rocketmq.BrokerError](best.err)
		var slow <-chan time.Time
		if len(targets) > 0 || refused {
			slow = time.After(hedgeDelay)
		}
		select {
		case a := <-answers:
			if a.err == nil {
				return a.value, nil
			}
			if waiting--; !refused {
				best = a
			}
		case <-slow:
			if len(targets) == 0 {
				return best.value, best.err
			}
		}
	}
	return best.value, best.err
}

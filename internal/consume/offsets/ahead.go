package offsets

import (
	"context"
	"sync"
)

// ahead is a question that is asked before it is known to be needed, so that it shares a round trip with another.
type ahead[T any] struct {
	stop   context.CancelFunc
	asking sync.WaitGroup
	answer T
	err    error
}

// askAhead starts ask. The caller must call cancel in the end.
func askAhead[T any](ctx context.Context, ask func(context.Context) (T, error)) *ahead[T] {
	ctx, stop := context.WithCancel(ctx)
	a := &ahead[T]{stop: stop}
	a.asking.Go(func() { a.answer, a.err = ask(ctx) })
	return a
}

func (a *ahead[T]) wait() (T, error) {
	a.asking.Wait()
	return a.answer, a.err
}

func (a *ahead[T]) cancel() {
	a.stop()
	a.asking.Wait()
}

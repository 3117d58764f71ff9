package suite_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

func (l latch) isOpen() bool {
	select {
	case <-l:
		return true
	default:
		return false
	}
}

// awaitAtLeast waits for each of the bodies, and allows others and repeats.
func (y *tray) awaitAtLeast(bodies ...[]string) {
	y.rig.t.Helper()
	y.rig.Eventually("every message to be delivered", func() bool {
		got := slices.Sorted(slices.Values(y.bodies()))
		return !slices.ContainsFunc(slices.Concat(bodies...), func(body string) bool {
			_, found := slices.BinarySearch(got, body)
			return !found
		})
	})
}

// innerShutdown is one call of Shutdown from code that the consumer itself runs.
type innerShutdown struct {
	consumer         *consumer.Push
	from             atomic.Pointer[rocketmq.Queue] // the queue whose work the caller is doing
	called, returned latch
}

func newInnerShutdown(r *rig) *innerShutdown {
	s := &innerShutdown{called: make(latch), returned: make(latch)}
	r.t.Cleanup(func() {
		if s.called.isOpen() {
			r.Eventually("the inner Shutdown to return", s.returned.isOpen)
		}
	})
	return s
}

func (s *innerShutdown) call(ctx context.Context, q rocketmq.Queue) {
	if s.from.CompareAndSwap(nil, &q) {
		s.called.open()
		_ = s.consumer.Shutdown(ctx)
		s.returned.open()
	}
}

func TestShutdownWithAHandlersContextDoesNotWaitForThatHandler(t *testing.T) {
	for name, mode := range map[string]struct {
		order   consumer.Order
		batches bool
	}{
		"concurrent": {consumer.Concurrent, false},
		"by queue":   {consumer.OrderByQueue, false},
		"by key":     {consumer.OrderByKey, false},
		"batches":    {consumer.Concurrent, true},
	} {
		t.Run(name, func(t *testing.T) {
			onRig(t, 2, func(t *testing.T, r *rig) {
				s, done, slowStarted := newInnerShutdown(r), r.newTray(), make(latch)
				handle := func(ctx context.Context, d *rocketmq.Delivery) error {
					if d.Queue.ID == 1 { // any other handler is waited for as usual
						slowStarted.open()
						time.Sleep(quietSpell)
						if done.add(d); ctx.Err() != nil || s.returned.isOpen() {
							t.Errorf("Shutdown did not wait for another handler, whose context says %v", ctx.Err())
						}
						return nil
					}
					_ = slowStarted.wait(ctx)
					ctx, cancel := context.WithCancel(ctx)
					defer context.AfterFunc(t.Context(), cancel)()
					s.call(ctx, d.Queue)
					return errHandler
				}
				if mode.batches {
					s.consumer = r.startBatch(r.ordered(mode.order), oneByOne(handle))
				} else {
					s.consumer = r.start(r.ordered(mode.order), handle)
				}
				sent := r.sendToEach(2, 1)
				r.Eventually("Shutdown to return to the handler", s.returned.isOpen)
				r.stop(s.consumer)

				r.start(r.ordered(mode.order), done.handle)
				done.awaitExactly(sent, r.sendToEach(2, 1))
			})
		})
	}
}

// oneByOne runs a handler on each message of a batch, and stops at its first failure.
func oneByOne(handle consumer.Handler) consumer.BatchHandler {
	return func(ctx context.Context, batch []*rocketmq.Delivery) error {
		for i, d := range batch {
			if err := handle(ctx, d); err != nil {
				return consumer.FailFrom(batch, i, err)
			}
		}
		return nil
	}
}

// With any other context the consumer cannot know who calls, so that Shutdown waits for its own caller.
func TestShutdownThatWaitsForItsCallerHoldsOneQueueUntilADeadline(t *testing.T) {
	t.Parallel()
	hook := func(config *consumer.PushConfig, hooks rocketmq.Hooks) { config.Hooks = append(config.Hooks, hooks) }
	for name, install := range map[string]func(config *consumer.PushConfig, shutDown func(rocketmq.Queue)){
		"a handler": func(config *consumer.PushConfig, shutDown func(rocketmq.Queue)) {
			config.Middleware = []consumer.Middleware{func(next consumer.Handler) consumer.Handler {
				return func(ctx context.Context, d *rocketmq.Delivery) error { shutDown(d.Queue); return next(ctx, d) }
			}}
		},
		"OnAssign": func(config *consumer.PushConfig, shutDown func(rocketmq.Queue)) { config.OnAssign = shutDown },
		"OnRevoke": func(config *consumer.PushConfig, shutDown func(rocketmq.Queue)) { config.OnRevoke = shutDown },
		"a consume hook": func(config *consumer.PushConfig, shutDown func(rocketmq.Queue)) {
			hook(config, rocketmq.Hooks{Consume: func(ctx context.Context, info rocketmq.ConsumeInfo) (context.Context, func(error)) {
				shutDown(info.Deliveries[0].Queue)
				return ctx, nil
			}})
		},
		"an event hook": func(config *consumer.PushConfig, shutDown func(rocketmq.Queue)) {
			hook(config, rocketmq.Hooks{Event: func(e rocketmq.Event) {
				if e.Kind == rocketmq.EventDeadLettered {
					shutDown(e.Queue)
				}
			}})
		},
	} {
		for mode, order := range map[string]consumer.Order{"concurrent": consumer.Concurrent, "ordered": consumer.OrderByQueue} {
			t.Run(name+", "+mode, func(t *testing.T) {
				onRig(t, 4, func(t *testing.T, r *rig) {
					s, config, handled := newInnerShutdown(r), r.ordered(order), r.newTray()
					install(&config, func(q rocketmq.Queue) { s.call(t.Context(), q) })
					s.consumer = r.newPush(config)
					r.must(s.consumer.Subscribe(r.topic, consumer.Tags(), func(_ context.Context, d *rocketmq.Delivery) error {
						handled.add(d)
						return consumer.DeadLetter(errHandler)
					}))
					r.sendTo(r.queue(0), 1)
					var calls sync.WaitGroup
					t.Cleanup(calls.Wait)
					calls.Go(func() {
						if err := s.consumer.Start(t.Context()); err != nil && !errors.Is(err, rocketmq.ErrClosed) {
							t.Errorf("Start returned %v", err)
						}
					})
					r.Eventually("the first member to be at work", func() bool { return s.called.isOpen() || handled.count() > 0 })
					successor := r.newTray()
					r.start(r.ordered(order), successor.handle)
					r.Eventually("the call of Shutdown", s.called.isOpen)

					for id := range 4 {
						if q := r.queue(id); q != *s.from.Load() {
							successor.awaitAtLeast(r.sendTo(q, 1))
						}
					}

					began := time.Now()
					_ = shutDownWithin(s.consumer, time.Second)
					r.Eventually("the deadline to end the first Shutdown too", s.returned.isOpen)
					if took := time.Since(began); took > 15*time.Second {
						t.Errorf("a deadline of 1s ended Shutdown after %v", took)
					}
					successor.awaitAtLeast(r.sendToEach(4, 1))
				})
			})
		}
	}
}

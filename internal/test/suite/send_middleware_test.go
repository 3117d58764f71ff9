package suite_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

var errOpenBreaker = errors.New("the breaker is open")

// around makes middleware of one function.
func around(f func(context.Context, *rocketmq.Message, producer.SendFunc) (rocketmq.SendResult, error)) producer.Middleware {
	return func(next producer.SendFunc) producer.SendFunc {
		return func(ctx context.Context, msg *rocketmq.Message) (rocketmq.SendResult, error) {
			return f(ctx, msg, next)
		}
	}
}

type wayToSend struct {
	name string
	mode producer.Mode
	send func(*rocketmq.Message) error
}

// waysToSend has all but requests and replies. Each returns when its send has ended.
func waysToSend(ctx context.Context, p *producer.Producer) []wayToSend {
	sync := func(view func(*rocketmq.Message) *producer.Producer) func(*rocketmq.Message) error {
		return func(msg *rocketmq.Message) error {
			_, err := view(msg).Send(ctx, msg)
			return err
		}
	}
	pinned := func(msg *rocketmq.Message) *producer.Producer {
		return p.To(rocketmq.Queue{Topic: msg.Topic, Broker: "broker-a"})
	}
	batch := func(p *producer.Producer, msg *rocketmq.Message) error {
		_, err := p.SendBatch(ctx, []*rocketmq.Message{msg})
		return err
	}
	return []wayToSend{
		{"sync", producer.ModeSync, sync(func(*rocketmq.Message) *producer.Producer { return p })},
		{"pinned", producer.ModeSync, sync(pinned)},
		{"selected", producer.ModeSync, sync(func(*rocketmq.Message) *producer.Producer {
			return p.WithSelector(func(_ *rocketmq.Message, queues []rocketmq.Queue) rocketmq.Queue { return queues[0] })
		})},
		{"async", producer.ModeAsync, func(msg *rocketmq.Message) error {
			done := make(chan error, 1)
			if err := p.SendAsync(ctx, msg, func(_ rocketmq.SendResult, err error) { done <- err }); err != nil {
				return err
			}
			return <-done
		}},
		{"oneway", producer.ModeOneway, func(msg *rocketmq.Message) error { return p.SendOneway(ctx, msg) }},
		{"batch", producer.ModeBatch, func(msg *rocketmq.Message) error { return batch(p, msg) }},
		{"pinned batch", producer.ModeBatch, func(msg *rocketmq.Message) error { return batch(pinned(msg), msg) }},
		{"transaction", producer.ModeTransaction, func(msg *rocketmq.Message) error {
			_, err := p.SendInTransaction(ctx, msg, sendLocal(producer.Commit))
			return err
		}},
	}
}

// transactional returns a Config with which every way to send reaches topic.
func transactional(c *testcluster.Cluster, topic string, middleware ...producer.Middleware) producer.Config {
	return producer.Config{Group: c.Group(), TransactionTopics: []string{topic}, CheckTransaction: sendAlways(producer.Commit), Middleware: middleware}
}

// awaitBodies returns a topic's records by body, once there are n different ones.
func awaitBodies(c *testcluster.Cluster, topic string, n int) map[string]remote.Record {
	stored := map[string]remote.Record{}
	c.Eventually("the messages", func() bool {
		for _, record := range c.Read(topic) {
			stored[string(record.Body)] = record
		}
		return len(stored) >= n
	})
	return stored
}

func TestSendMiddlewareChangesEveryWayToSend(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic, built := c.Topic(1, "broker-a"), 0
		var mode producer.Mode
		var seen rocketmq.SendResult
		tenant := around(func(ctx context.Context, msg *rocketmq.Message, next producer.SendFunc) (_ rocketmq.SendResult, err error) {
			mode, _ = producer.ModeOf(ctx)
			msg.Topic, msg.Body[0], msg.Keys[0], msg.Properties["path"] = topic, '+', "changed", "outer"
			seen, err = next(ctx, msg)
			return seen, err
		})
		inner := func(next producer.SendFunc) producer.SendFunc {
			built++
			return func(ctx context.Context, msg *rocketmq.Message) (rocketmq.SendResult, error) {
				msg.Properties["path"] += ",inner"
				return next(ctx, msg)
			}
		}
		ways := waysToSend(t.Context(), sendProducer(t, c, transactional(c, topic, tenant, inner)))
		ids := map[string]string{}
		for _, way := range ways {
			msg := &rocketmq.Message{Topic: "orders", Body: []byte("-" + way.name), Keys: []string{"k"}}
			before := msg.Clone()
			if err := way.send(msg); err != nil || !reflect.DeepEqual(msg, before) {
				t.Fatalf("%s: %v, and the caller's message is %+v", way.name, err, msg)
			}
			if mode != way.mode || way.mode != producer.ModeOneway && (seen.Status != rocketmq.SendOK || seen.Queue.Topic != topic) {
				t.Errorf("%s: the middleware saw mode %q and %+v", way.name, mode, seen)
			}
			ids["+"+way.name] = seen.MsgID
		}
		for body, record := range awaitBodies(c, topic, len(ways)) {
			if p := record.Properties; p.Get(remote.PropUniqueID) != ids[body] || p.Get("path") != "outer,inner" || p.Get(remote.PropKeys) != "changed" {
				t.Errorf("%s is stored with %q", body, p)
			}
		}
		if built != 1 {
			t.Errorf("the middleware was built %d times, and would lose its state", built)
		}
	})
}

func TestSendMiddlewareThatFailsTellsTheTrueOutcome(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic := c.Topic(1, "broker-a")
		config := transactional(c, topic, around(func(ctx context.Context, msg *rocketmq.Message, next producer.SendFunc) (rocketmq.SendResult, error) {
			switch string(msg.Body) {
			case "refused":
				return rocketmq.SendResult{}, errOpenBreaker
			case "refused with another's error":
				return rocketmq.SendResult{}, &rocketmq.SendError{Outcome: rocketmq.OutcomeStored, Err: errOpenBreaker}
			case "panics":
				panic("a broken middleware")
			case "made invalid":
				msg.Body = nil
				return next(ctx, msg)
			case "nil":
				return next(ctx, nil)
			case "foreign context":
				return next(context.Background(), msg)
			}
			if _, _ = next(ctx, msg); strings.HasPrefix(string(msg.Body), "panics later") {
				panic("a broken middleware")
			}
			return rocketmq.SendResult{}, errOpenBreaker
		}))
		config.CheckTransaction = sendAlways(producer.Rollback)
		var log *sendLog
		config.ClientConfig, log = sendLogged(c)
		ways := waysToSend(t.Context(), sendProducer(t, c, config))
		for _, way := range ways {
			for body, causes := range map[string][]error{
				"refused": {errOpenBreaker}, "refused with another's error": {errOpenBreaker}, "panics": nil,
				"made invalid": {rocketmq.ErrInvalid}, "nil": {rocketmq.ErrInvalid}, "foreign context": {rocketmq.ErrInvalid},
			} {
				sendFailed(t, way.send(sendText(topic, body)), rocketmq.OutcomeNotStored, causes...)
			}
		}
		sendExpectStored(t, c, topic)
		if panics := strings.Count(log.String(), string(rocketmq.EventPanic)); panics != len(ways) {
			t.Errorf("%d panics were reported, want %d", panics, len(ways))
		}

		for _, way := range ways {
			outcome := rocketmq.OutcomeStored
			switch way.mode {
			case producer.ModeOneway:
				outcome = rocketmq.OutcomeUnknown
			case producer.ModeTransaction: // it is rolled back
				outcome = rocketmq.OutcomeNotStored
			}
			sendFailed(t, way.send(sendText(topic, "fails later, "+way.name)), outcome, errOpenBreaker)
			if way.mode != producer.ModeTransaction || !c.IsProxy() {
				sendCheck(t, way.send(sendText(topic, "panics later, "+way.name)))
			}
		}
		if _, stored := awaitBodies(c, topic, 2*len(ways)-2)["fails later, transaction"]; stored {
			t.Error("a transaction that failed was delivered")
		}
	})
}

func TestSendMiddlewareThatKeepsAMessageToItself(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic := c.Topic(1, "broker-a")
		var late func() error
		p := sendProducer(t, c, transactional(c, topic, around(func(ctx context.Context, msg *rocketmq.Message, next producer.SendFunc) (rocketmq.SendResult, error) {
			late = func() error {
				_, err := next(ctx, msg)
				return err
			}
			return rocketmq.SendResult{}, nil
		})))
		for _, way := range waysToSend(t.Context(), p) {
			if err := way.send(sendText(topic, way.name)); way.mode == producer.ModeTransaction {
				sendFailed(t, err, rocketmq.OutcomeNotStored, rocketmq.ErrInvalid) // local must not run without its message
			} else {
				sendCheck(t, err)
			}
			sendFailed(t, late(), rocketmq.OutcomeNotStored, rocketmq.ErrInvalid)
		}
		_, err := p.Request(t.Context(), sendText(topic, "request"))
		sendFailed(t, err, rocketmq.OutcomeNotStored)
		sendExpectStored(t, c, topic)
	})
}

func TestSendMiddlewareAroundARequestAndItsReply(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		skipIf(t, c, noReplies)
		topic := c.Topic(1, "broker-a")
		p := sendProducer(t, c, producer.Config{Middleware: []producer.Middleware{
			around(func(ctx context.Context, msg *rocketmq.Message, next producer.SendFunc) (rocketmq.SendResult, error) {
				if string(msg.Body) == "refused" {
					return rocketmq.SendResult{}, errOpenBreaker
				}
				mode, _ := producer.ModeOf(ctx)
				msg.Topic, msg.Tag = topic, string(mode)
				return next(ctx, msg)
			}),
		}})
		_, err := p.Request(t.Context(), sendText("prices", "refused"))
		sendFailed(t, err, rocketmq.OutcomeNotStored, errOpenBreaker)

		empty := map[string]string{"tracestate": ""}
		var asking sync.WaitGroup
		defer asking.Wait()
		asking.Go(func() {
			reply, err := p.Request(t.Context(), &rocketmq.Message{Topic: "prices", Body: []byte("price?"), Properties: empty})
			if err != nil || reply.Tag != "reply" || len(reply.Properties) != 0 {
				t.Errorf("Request: %+v, %v", reply, err)
			}
		})
		request := sendAwaitRequest(t, c, topic)
		if request.Tag != "request" {
			t.Errorf("the request is %+v", request)
		}
		sendFailed(t, p.Reply(t.Context(), request, sendText("", "refused")), rocketmq.OutcomeNotStored, errOpenBreaker)
		sendCheck(t, p.Reply(t.Context(), request, &rocketmq.Message{Body: []byte("7"), Properties: empty}))
	})
}

func TestSendMiddlewareKeepsTheOrderOfAsyncSends(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		const count = 200
		topic, finished := c.Topic(1, "broker-a"), atomic.Int32{}
		p := sendProducer(t, c, producer.Config{MaxPendingMessages: 16, Middleware: []producer.Middleware{
			around(func(ctx context.Context, msg *rocketmq.Message, next producer.SendFunc) (rocketmq.SendResult, error) {
				body := string(msg.Body)
				n, _ := strconv.Atoi(body)
				<-time.After(time.Duration(2-n%3) * time.Millisecond)
				result, err := next(ctx, msg)
				if <-time.After(time.Millisecond); string(msg.Body) != body {
					t.Errorf("the body %q has become %q", body, msg.Body)
				}
				return result, err
			}),
		}})
		var want []string
		msg := sendKeyed(topic, "k", "")
		for i := range count {
			msg.Body, want = strconv.AppendInt(msg.Body[:0], int64(i), 10), append(want, strconv.Itoa(i))
			ctx, cancel := context.WithCancel(t.Context())
			sendCheck(t, p.SendAsync(ctx, msg, func(_ rocketmq.SendResult, err error) {
				if finished.Add(1); err != nil {
					t.Error(err)
				}
			}))
			cancel()
		}
		sendCheck(t, p.Shutdown(t.Context()))
		if finished.Load() != count {
			t.Errorf("Shutdown returned after %d callbacks", finished.Load())
		}
		awaitBodies(c, topic, count)
		sendExpectStored(t, c, topic, want...)
	})
}

func TestSendMiddlewareCanSendAgainAfterAnAsyncFailure(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic, spare := c.Topic(1, "broker-a"), c.Topic(1, "broker-a")
		r := newSendRig(t, c, producer.Config{Middleware: []producer.Middleware{
			around(func(ctx context.Context, msg *rocketmq.Message, next producer.SendFunc) (rocketmq.SendResult, error) {
				if result, err := next(ctx, msg); err == nil {
					return result, nil
				}
				msg.Topic = spare
				return next(ctx, msg)
			}),
		}})
		release := r.hold(func(a sendAttempt) bool { return a.Topic == topic }, sendRefuse(remote.MessageIllegal, "no"))
		ctx, cancel := context.WithCancel(t.Context())
		results := make([]producer.BatchResult, 2)
		for i, first := range []string{topic, "not a topic"} {
			sendCheck(t, r.SendAsync(ctx, sendText(first, "x"), func(result rocketmq.SendResult, err error) {
				results[i] = producer.BatchResult{SendResult: result, Err: err}
			}))
		}
		cancel()
		release()
		sendCheck(t, r.Flush(t.Context()))
		if sendAllOK(t, results); results[0].Queue.Topic != spare || results[1].Queue.Topic != spare {
			t.Errorf("the results are %+v", results)
		}
	})
}

func TestSendMiddlewareInABatch(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic := c.Topic(1, "broker-a")
		var oneAtATime atomic.Bool
		turn := make(chan struct{}, 1)
		r := newSendRig(t, c, producer.Config{Middleware: []producer.Middleware{
			around(func(ctx context.Context, msg *rocketmq.Message, next producer.SendFunc) (rocketmq.SendResult, error) {
				if oneAtATime.Load() {
					turn <- struct{}{}
					defer func() { <-turn }()
				}
				if string(msg.Body) == "refused" {
					return rocketmq.SendResult{}, errOpenBreaker
				}
				result, err := next(ctx, msg)
				if err != nil && msg.ShardingKey == "retried" {
					return next(ctx, msg)
				}
				return result, err
			}),
		}})
		want := []string{"first"}
		send := func(msgs ...*rocketmq.Message) []producer.BatchResult {
			results, _ := r.SendBatch(t.Context(), msgs)
			for i, result := range results {
				if result.Err == nil {
					want = append(want, string(msgs[i].Body))
				}
			}
			return results
		}
		r.must(sendKeyed(topic, "a", "first"))
		r.inject(nil)
		if sendAllOK(t, send(sendNumbered(topic, "a", 50)...)); len(r.attempts()) != 1 && !c.IsReal() {
			t.Errorf("the batch took %d requests", len(r.attempts()))
		}

		r.inject(sendInTurn(sendRefuse(remote.MessageIllegal, "no"), sendRefuse(remote.MessageIllegal, "no")))
		sendAllOK(t, send(sendKeyed(topic, "retried", "r1"), sendKeyed(topic, "retried", "r2"), sendKeyed(topic, "retried", "r3")))

		for _, limited := range []bool{false, true} {
			oneAtATime.Store(limited)
			r.inject(nil)
			results := send(sendKeyed(topic, "a", "refused"), sendKeyed(topic, "b", "b1"), sendKeyed(topic, "a", "behind it"), nil, sendKeyed(topic, "b", "b2"))
			sendFailed(t, results[0].Err, rocketmq.OutcomeNotStored, errOpenBreaker)
			sendFailed(t, results[2].Err, rocketmq.OutcomeNotStored, producer.ErrKeyFailed)
			sendFailed(t, results[3].Err, rocketmq.OutcomeNotStored, rocketmq.ErrInvalid)
			sendAllOK(t, []producer.BatchResult{results[1], results[4]})
		}
		r.inject(sendInTurn(sendRefuse(remote.MessageIllegal, "no")))
		sendFailed(t, send(sendKeyed(topic, "a", "illegal"), sendKeyed(topic, "a", "behind it"))[1].Err, rocketmq.OutcomeNotStored, producer.ErrKeyFailed)

		c.Eventually("the messages", func() bool { return len(c.Read(topic)) >= len(want) })
		sendExpectStored(t, c, topic, want...)
	})
}

func TestSendHookThatChangesMoreThanPropertiesIsReported(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		cc, log := sendLogged(c)
		topic := c.Topic(1, "broker-a")
		cc.Hooks = []rocketmq.Hooks{
			{Send: func(_ context.Context, info rocketmq.SendInfo) func(rocketmq.SendResult, error) {
				info.Message.Topic, info.Message.Properties["kept"], *info.Message.Priority = "elsewhere", "yes", 9
				return nil
			}},
			{Send: func(_ context.Context, info rocketmq.SendInfo) func(rocketmq.SendResult, error) {
				if m := info.Message; m.Topic != topic || m.Properties["kept"] != "yes" || *m.Priority != 0 {
					t.Errorf("the next hook sees %+v", m)
				}
				return nil
			}},
		}
		p := sendProducer(t, c, producer.Config{ClientConfig: cc})
		for range 2 {
			sendOK(t, p, &rocketmq.Message{Topic: topic, Body: []byte("x"), Priority: new(0)})
		}
		if text := log.String(); strings.Count(text, string(rocketmq.EventHookChangeIgnored)) != 1 || !strings.Contains(text, "message's Topic") {
			t.Errorf("the log has: %s", text)
		}
	})
}

func TestSendMiddlewareThatIsNilIsRefused(t *testing.T) {
	for _, bad := range []producer.Middleware{nil, func(producer.SendFunc) producer.SendFunc { return nil }} {
		_, err := producer.New(producer.Config{ClientConfig: rocketmq.ClientConfig{NamesrvAddr: "127.0.0.1:1"}, Middleware: []producer.Middleware{bad}})
		if e, ok := errors.AsType[*rocketmq.InvalidError](err); !ok || e.Field != "Middleware" {
			t.Errorf("got %v", err)
		}
	}
}

func TestSendInTransactionLetsAPanicThroughAndLeavesTheVerdictToTheCheck(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic := c.Topic(1, "broker-a")
		var committed, rolledBack sync.Map
		config := transactional(c, topic)
		config.CheckTransaction = func(_ context.Context, half *rocketmq.Delivery) producer.Verdict {
			if _, found := committed.Load(half.ID); found {
				return producer.Commit
			}
			rolledBack.Store(string(half.Body), true)
			return producer.Rollback
		}
		p := sendProducer(t, c, config)
		for _, when := range []string{"before the commit", "after the commit"} {
			func() {
				defer func() {
					if value := recover(); value != when {
						t.Errorf("the caller recovered %v", value)
					}
				}()
				_, _ = p.SendInTransaction(t.Context(), sendText(topic, when), func(_ context.Context, id string) producer.Verdict {
					if when == "after the commit" {
						committed.Store(id, true)
					}
					panic(when)
				})
			}()
		}
		sendCheck(t, p.Flush(t.Context()))
		c.Eventually("both checks", func() bool {
			_, asked := rolledBack.Load("before the commit")
			return asked && len(c.Read(topic)) > 0
		})
		if bodies := slices.Compact(sendBodies(c, topic)); !slices.Equal(bodies, []string{"after the commit"}) {
			t.Errorf("the topic holds %q", bodies)
		}
	})
}

// An async message holds its room until its middleware returns, so that must not wait for room, or for a flush.
func TestSendMiddlewareMayUseItsProducerAsACallbackMay(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic, audit := c.Topic(1, "broker-a"), c.Topic(1, "broker-a")
		var p *producer.Producer
		p = sendProducer(t, c, producer.Config{MaxPendingMessages: 1, Middleware: []producer.Middleware{
			around(func(ctx context.Context, msg *rocketmq.Message, next producer.SendFunc) (rocketmq.SendResult, error) {
				result, err := next(ctx, msg)
				if msg.Topic == audit {
					return result, err
				}
				ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
				defer cancel()
				if err := p.SendAsync(ctx, sendText(audit, "sent"), nil); err != nil {
					t.Errorf("SendAsync in middleware: %v", err)
				} else if err := p.Flush(ctx); err == nil || ctx.Err() != nil {
					t.Errorf("Flush in middleware: %v", err)
				}
				return result, err
			}),
		}})
		sendCheck(t, p.SendAsync(t.Context(), sendText(topic, "order"), nil))
		sendCheck(t, p.Flush(t.Context()))
		awaitBodies(c, audit, 1)
	})
}

func TestShutdownLetsMiddlewareFinishAnAcceptedSend(t *testing.T) {
	sendTest(t, func(t *testing.T, c *testcluster.Cluster) {
		topic, second := c.Topic(1, "broker-a"), c.Topic(1, "broker-a")
		closing := make(chan struct{})
		p := sendProducer(t, c, producer.Config{Middleware: []producer.Middleware{
			around(func(ctx context.Context, msg *rocketmq.Message, next producer.SendFunc) (rocketmq.SendResult, error) {
				if result, err := next(ctx, msg); err != nil {
					return result, err
				}
				<-closing
				msg.Topic = second
				return next(ctx, msg)
			}),
		}})
		sendCheck(t, p.SendAsync(t.Context(), sendText(topic, "accepted"), func(_ rocketmq.SendResult, err error) {
			if err != nil {
				t.Errorf("the accepted send: %v", err)
			}
		}))
		stopped := make(chan error, 1)
		go func() { stopped <- p.Shutdown(t.Context()) }()
		c.Eventually("Shutdown to begin", func() bool { return errors.Is(p.Ready(t.Context()), rocketmq.ErrClosed) })
		sendFailed(t, p.SendAsync(t.Context(), sendText(topic, "late"), nil), rocketmq.OutcomeNotStored, rocketmq.ErrClosed)
		close(closing)
		sendCheck(t, <-stopped)
		awaitBodies(c, second, 1)
	})
}

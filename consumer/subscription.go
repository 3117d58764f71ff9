package consumer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
)

// changeTimeout bounds a change of subscriptions on a running consumer, whose methods take no context.
const changeTimeout = 30 * time.Second

// subscription never changes once it is made.
type subscription struct {
	topic  string
	filter Filter

	handler      Handler      // of a push consumer: this one
	batchHandler BatchHandler // or this one
	batchSize    int

	queues []rocketmq.Queue // of a pull consumer that assigns by hand
}

// subscriptions is a set by topic. It is replaced, never changed.
type subscriptions map[string]*subscription

func (s subscriptions) topics() []string { return slices.Sorted(maps.Keys(s)) }

func (e *engine) subscribe(sub *subscription) error {
	sub.topic = e.normalTopic(sub.topic)
	if err := cmp.Or(
		e.namespace.CheckTopic("Topic", sub.topic),
		require("Topic", sub.topic != e.retryTopic() || !e.retriesThroughBroker(), "a push consumer reads its retry topic by itself"),
		sub.filter.check(),
	); err != nil {
		return err
	}
	return e.change(subscriptions{sub.topic: sub}, false, func(s subscriptions) { s[sub.topic] = sub })
}

func (e *engine) unsubscribe(topic string) error {
	return e.change(nil, false, func(s subscriptions) { delete(s, e.normalTopic(topic)) })
}

func (e *engine) normalTopic(topic string) string { return e.namespace.Strip(strings.TrimSpace(topic)) }

// change edits the wanted subscriptions. On a running consumer it first prepares
// those that are added, and returns when the change is in force.
func (e *engine) change(added subscriptions, byHand bool, edit func(subscriptions)) error {
	apply := func(onlyIn phase) (applied bool, err error) {
		e.mu.Lock()
		defer e.mu.Unlock()
		switch {
		case e.phase == phaseClosed:
			return false, rocketmq.ErrClosed
		case byHand != e.byHand && (len(e.wanted) > 0 || e.phase != phaseNew):
			return false, &rocketmq.InvalidError{Field: "subscriptions", Reason: "a consumer uses either Subscribe or Assign"}
		case e.phase != onlyIn:
			return false, nil
		}
		next := subscriptions{}
		maps.Copy(next, e.wanted)
		edit(next)
		e.wanted = next
		if e.phase == phaseNew {
			e.byHand = byHand
		}
		return true, nil
	}
	if applied, err := apply(phaseNew); applied || err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(context.Background(), changeTimeout)
	defer cancel()
	ctx, endTurn, err := e.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer endTurn()
	if applied, err := apply(phaseNew); applied || err != nil { // the Start that we waited for has failed
		return err
	}
	before := e.wanted
	defer e.forgetUnwanted(added)
	if err := e.prepare(ctx, added); err != nil {
		return err
	}
	if _, err := apply(phaseRunning); err != nil {
		return err
	}
	defer e.wake.Notify()
	if err := e.persist(ctx, "changing subscriptions", e.admit); err != nil {
		e.locked(func() { e.wanted = before })
		return err
	}
	_ = e.rebalance(ctx) // the coordinator repeats and reports it
	return nil
}

// forgetUnwanted stops watching the routes of those topics that are no longer wanted.
func (e *engine) forgetUnwanted(topics subscriptions) {
	for topic := range topics {
		if e.wanted[topic] == nil {
			e.session.Forget(topic)
			e.locked(func() { delete(e.rates, topic) })
		}
	}
}

package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// maxBytesAhead bounds the bodies that [Admin.DeadLetters] holds while it asks which were resent.
const maxBytesAhead = 4 << 20

// deadLetterAdmin reads dead letters and sends them again.
type deadLetterAdmin struct {
	*brokerClient
	groups   *groupAdmin
	messages *messageAdmin
	pops     *popReader
}

// DeadLetterTopic returns the topic that keeps the messages which a group gave
// up on. Give it to [Admin.FindByID] or [Admin.FindByKey] to search them.
func DeadLetterTopic(group string) string { return names.DeadLetter(group) }

// DeadLetterGroup returns the group whose dead letters a topic keeps, if it is such a topic.
func DeadLetterGroup(topic string) (group string, ok bool) {
	if !names.IsDeadLetter(topic) {
		return "", false
	}
	return topic[len(names.DeadLetterPrefix):], true
}

func isDeadLetter(m *Message) bool {
	return m != nil && names.IsDeadLetter(m.Queue.Topic) && m.Queue.ID >= 0 && m.QueueOffset >= 0 && !m.StoreTime.IsZero()
}

// DeadLetters is [Admin.Browse] for a group's dead letters, with their Resent filled in.
func (a *deadLetterAdmin) DeadLetters(ctx context.Context, group string, span Span) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		defer a.running()()
		var (
			checks    round
			ahead     []*Message
			size      int
			unread    error
			mostAhead = blockSize // it grows, so that a short list costs few requests and a long one few round trips
		)
		flush := func() bool {
			a.checkResent(ctx, &checks, ahead)
			for _, m := range ahead {
				if !yield(m, nil) {
					return false
				}
			}
			ahead, size, mostAhead = nil, 0, min(2*mostAhead, blockSize*requestsAtOnce)
			return true
		}
		for m, err := range a.messages.Browse(ctx, DeadLetterTopic(group), span) {
			if unread = err; err != nil {
				break
			}
			if ahead, size = append(ahead, m), size+len(m.Body); (len(ahead) == mostAhead || size >= maxBytesAhead) && !flush() {
				return
			}
		}
		if flush() {
			if err := a.listingError(ctx, group, unread, &checks); err != nil {
				yield(nil, err)
			}
		}
	}
}

// listingError returns the error for a list of dead letters, given that of reading them and the round that asked which were resent.
func (a *deadLetterAdmin) listingError(ctx context.Context, group string, unread error, checks *round) error {
	if errors.Is(unread, rocketmq.ErrTopicNotFound) && !errors.Is(unread, ErrPartial) { // the first dead letter creates it
		_, _, unread = a.groups.findGroup(ctx, new(round), group)
	}
	reading, readingFailed := errors.AsType[*NodesError](unread)
	checking, checkingFailed := errors.AsType[*NodesError](checks.err())
	if readingFailed && checkingFailed {
		return &NodesError{Failed: slices.Concat(reading.Failed, checking.Failed), Partial: reading.Partial}
	}
	return cmp.Or(unread, unchecked(checks))
}

// CheckResent fills in Resent for those of the messages that are dead letters, such as a search
// finds. It takes a few requests for each 16 neighbours. Any error matches [ErrPartial].
func (a *deadLetterAdmin) CheckResent(ctx context.Context, messages ...*Message) error {
	defer a.running()()
	var r round
	a.checkResent(ctx, &r, messages)
	return unchecked(&r)
}

func (a *deadLetterAdmin) checkResent(ctx context.Context, r *round, messages []*Message) {
	letters := slices.DeleteFunc(slices.Clone(messages), func(m *Message) bool { return !isDeadLetter(m) })
	var brokers sync.WaitGroup
	for _, part := range groupBy(letters, func(m *Message) string { return m.Queue.Broker }) {
		n := node{broker: part[0].Queue.Broker} // a slave answers if there is no master
		if r.note(n, nil) != nil {
			continue
		}
		brokers.Go(func() {
			if err := a.readResent(ctx, n.broker, part); err != nil {
				_ = r.note(n, fmt.Errorf("cannot tell which of its dead letters were resent: %w", err))
			}
		})
	}
	brokers.Wait()
}

func (a *deadLetterAdmin) readResent(ctx context.Context, broker string, letters []*Message) error {
	if _, _, unknown := a.session.ReplicaAddr(broker, remote.MasterID); unknown != nil { // another client has read the letters
		if _, err := a.clusterNodes(ctx); err != nil {
			return err
		}
	}
	return forAll(ctx, groupBy(letters, blockOf), func(ctx context.Context, block []*Message) error {
		id := blockOf(block[0])
		marks, err := readMarks(ctx, ledger{a.session, id.group, broker}, id)
		for _, m := range block {
			m.Resent = marks.resent(m)
		}
		return err
	})
}

// unchecked returns the failures of checkResent. The letters themselves are usable in any case.
func unchecked(r *round) error {
	if failure, failed := errors.AsType[*NodesError](r.err()); failed {
		return &NodesError{Failed: failure.Failed, Partial: true}
	}
	return nil
}

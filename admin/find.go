package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/answer"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// MaxMatches is how many messages with one key a search takes from each topic
// on each broker. They are the newest, and if there are more the error matches [ErrIncomplete].
const MaxMatches = 1024

// The two indexes of a broker.
const keyIndex, idIndex = "K", "U"

// FindByKey returns the messages that have a key, oldest first. An empty topic
// means all of them, the retry and dead-letter topics included. Where a broker's
// index falls short it reads the queues, within limits. If messages may be missing
// all the same, the error matches [ErrIncomplete].
func (a *messageAdmin) FindByKey(ctx context.Context, topic, key string) ([]*Message, error) {
	defer a.running()()
	key = strings.TrimSpace(key)
	if err := required("Key", key); err != nil {
		return nil, err
	}
	s, err := a.newSearch(ctx, topic)
	if err != nil {
		return nil, err
	}
	s.byKey(ctx, key)
	s.noteSlaves(s.nodes.readers())
	return s.sorted(), s.err()
}

// FindByID returns the copies of a message, oldest first, given its ID or the
// OffsetMsgID of one copy. An empty topic means all, as for [Admin.FindByKey].
// It contacts only brokers that the name servers list, whatever address an id holds.
// On a BatchCQ topic the messages of a batch share their OffsetMsgID, which finds them all.
func (a *messageAdmin) FindByID(ctx context.Context, topic, id string) ([]*Message, error) {
	defer a.running()()
	id = strings.TrimSpace(id)
	if err := required("ID", id); err != nil {
		return nil, err
	}
	s, err := a.newSearch(ctx, topic)
	if err != nil {
		return nil, err
	}
	if s.byID(ctx, topic, id); len(s.found) == 0 {
		s.noteSlaves(s.nodes.readers())
		return nil, s.missing(fmt.Errorf("%w: %q", ErrMessageNotFound, id))
	}
	return s.sorted(), s.err()
}

// search collects the messages that the nodes find in some topics.
type search struct {
	round
	admin  *messageAdmin
	nodes  nodes
	topics []string            // wire names
	found  map[string]*Message // by copyKey

	plans map[node]*searchPlan
}

// searchPlan is what a search has learnt about one node.
type searchPlan struct {
	index   brokerIndex
	topics  []string // those of the search that the node may have
	batched []string // those of them whose batches are not in the index
}

func (a *messageAdmin) newSearch(ctx context.Context, topic string) (_ *search, err error) {
	s := &search{admin: a, found: map[string]*Message{}}
	if topic != "" {
		s.topics = []string{a.namespace.Wrap(topic)}
		s.nodes, _, err = a.topicNodes(ctx, topic)
		return s, err
	}
	if s.nodes, err = a.clusterNodes(ctx); err != nil {
		return nil, err
	}
	topics, err := a.topics.TopicNames(ctx)
	for _, topic := range topics {
		if wireName := a.namespace.Wrap(topic); !s.nodes.ownTopic(wireName) {
			s.topics = append(s.topics, wireName)
		}
	}
	return s, err
}

func (s *search) byKey(ctx context.Context, key string) {
	matches := func(m *Message) bool { return slices.Contains(m.Keys, key) }
	s.inIndex(ctx, keyIndex, key, matches)
	s.inBatches(ctx, keyIndex, key, matches)
}

// byID takes either kind of id. They look alike, and most are upper-case hex, which people also write in lower case.
func (s *search) byID(ctx context.Context, topic, id string) {
	if s.atOffset(ctx, topic, strings.ToUpper(id)); len(s.found) > 0 {
		return
	}
	for _, spelling := range slices.Compact([]string{id, strings.ToUpper(id)}) {
		matches := func(m *Message) bool { return m.ID == spelling }
		s.inIndex(ctx, idIndex, spelling, matches)
		// A copy in the topic that it was sent to shows that the message is in no batch.
		if !slices.ContainsFunc(s.sorted(), func(m *Message) bool { return m.Queue.Topic == m.Topic }) {
			s.inBatches(ctx, idIndex, spelling, matches)
		}
		if len(s.found) > 0 {
			return
		}
	}
}

// copyKey tells stored copies apart. OffsetMsgID does not: a batch shares one, and a compacted topic gives a copy two.
func copyKey(m *Message) string {
	return fmt.Sprintf("%s@%d %d", m.Queue, m.QueueOffset, m.StoreTime.UnixMilli())
}

func (s *search) add(m *Message) { s.collect(func() { s.found[copyKey(m)] = m }) }

func (s *search) sorted() []*Message { return sortedMessages(s.found) }

func sortedMessages(found map[string]*Message) []*Message {
	return slices.SortedFunc(maps.Values(found), func(x, y *Message) int {
		return cmp.Or(x.StoreTime.Compare(y.StoreTime), strings.Compare(x.OffsetMsgID, y.OffsetMsgID), cmp.Compare(x.QueueOffset, y.QueueOffset))
	})
}

// inIndex adds what one of the brokers' indexes has under a key, if it matches.
func (s *search) inIndex(ctx context.Context, index, key string, matches func(*Message) bool) {
	s.inTopics(ctx, index, key, matches, func(p *searchPlan) []string { return p.topics }, (*keySearch).inIndex)
}

// inBatches adds the matches among the messages that BatchCQ topics hold in batches.
func (s *search) inBatches(ctx context.Context, index, key string, matches func(*Message) bool) {
	s.inTopics(ctx, index, key, matches, func(p *searchPlan) []string { return p.batched }, func(k *keySearch, ctx context.Context) error {
		return k.inQueues(ctx, Span{}, "the messages in its batches are not in the index")
	})
}

func (s *search) inTopics(ctx context.Context, index, key string, matches func(*Message) bool, topics func(*searchPlan) []string, read func(*keySearch, context.Context) error) {
	s.each(s.nodes.readers(), func(n node) error {
		plan, err := s.planFor(ctx, n)
		if err != nil {
			return err
		}
		return forAll(ctx, topics(plan), func(ctx context.Context, topic string) error {
			k := keySearch{
				admin: s.admin, node: n, index: plan.index, matches: matches, found: map[string]*Message{},
				header: remote.QueryMessageHeader{Topic: topic, Key: key, Max: indexPage, End: math.MaxInt64, IndexType: index},
			}
			err := read(&k, ctx)
			found, gap := k.result()
			for _, m := range found {
				s.add(m)
			}
			if gap != "" {
				s.leaveOut(n, fmt.Sprintf("in %q, %s", s.admin.namespace.Strip(topic), gap))
			}
			return err
		})
	})
}

// planFor asks a node once. A user who may search need not be allowed to read settings, so a refusal leaves the defaults.
func (s *search) planFor(ctx context.Context, n node) (plan *searchPlan, err error) {
	if s.collect(func() { plan = s.plans[n] }); plan != nil {
		return plan, nil
	}
	a := s.admin
	plan = &searchPlan{topics: s.topics}
	if plan.index, err = a.readIndex(ctx, n); err != nil {
		return nil, err
	}
	configs := map[string]remote.TopicConfig{}
	if len(s.topics) > requestsAtOnce {
		if configs, err = a.topicConfigs(ctx, n); err == nil && n.id == remote.MasterID { // a slave's table may be behind
			plan.topics = slices.DeleteFunc(slices.Clone(s.topics), func(topic string) bool { return configs[topic].Name == "" && !names.IsSystem(topic) })
		}
	} else if a.session.KnownVersion(n.addr) >= remote.Version500 {
		err = forAll(ctx, s.topics, func(ctx context.Context, topic string) error {
			config, _, err := a.topicConfig(ctx, n, topic)
			s.collect(func() { configs[topic] = config })
			return unlessRefused(err)
		})
	}
	plan.batched = slices.DeleteFunc(slices.Clone(plan.topics), func(topic string) bool { return !hidesBatches(configs[topic]) })
	s.collect(func() {
		if s.plans == nil {
			s.plans = map[node]*searchPlan{}
		}
		s.plans[n] = plan
	})
	return plan, unlessRefused(err)
}

// atOffset reads the commit log at the position in an offset id. The address in
// the id only chooses among the known brokers; behind NAT it matches none, and all are asked.
func (s *search) atOffset(ctx context.Context, topic, id string) {
	a := s.admin
	host, offset, err := remote.ParseOffsetID(id)
	if err != nil || offset < 0 || string(remote.AppendOffsetID(nil, host, offset)) != id {
		return
	}
	candidates := s.nodes.readers()
	if named := s.nodes.where(func(n node) bool { return n.addr == host.String() }); len(named) > 0 {
		candidates = candidates.where(func(n node) bool { return n.broker == named[0].broker })
	}
	header := remote.ViewMessageHeader{CommitLogOffset: offset, Topic: a.namespace.Wrap(topic)}
	s.each(candidates, func(n node) error {
		response, err := a.session.Call(ctx, n.addr, remote.Command{Code: remote.ViewMessage, Header: header}, nil)
		if errors.Is(err, answer.OtherTopic) {
			// RocketMQ 5.5 compares the topic, which is another one while a message waits for its time.
			unnamed := remote.Command{Code: remote.ViewMessage, Header: remote.ViewMessageHeader{CommitLogOffset: offset}}
			if response, err = a.session.Call(ctx, n.addr, unnamed, nil); isCode(err, remote.NoPermission) {
				return nil
			}
		}
		if isCode(err, remote.SystemError) && !errors.Is(err, rocketmq.ErrAccessDenied) { // in the middle of a record, brokers throw all kinds of things
			return nil
		} else if err != nil {
			return err
		}
		if r, _, bad := remote.DecodeRecord(response.Body); bad == nil && a.namespace.Contains(sentTo(&r)) {
			for _, message := range messagesIn(r) {
				if m := a.decode(&message, n.broker); m.OffsetMsgID == id && (topic == "" || header.Topic == r.Topic || header.Topic == sentTo(&r)) {
					s.add(m)
				}
			}
		}
		return nil
	})
}

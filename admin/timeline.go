package admin

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/tracerecord"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// MaxTimelines is how many messages with one key [Admin.Timelines] follows. They are the newest.
const MaxTimelines = 20

// Timeline is what has happened to one message.
type Timeline struct {
	ID    string   `json:"id"`
	Topic string   `json:"topic"`
	Tag   string   `json:"tag"`
	Keys  []string `json:"keys"`

	Stage Stage     `json:"stage"`
	Due   time.Time `json:"due,omitzero"` // at StageDelayed

	// Copies are oldest first, with those that wait in the brokers' own topics. There are none if only the trace has the message.
	Copies []*Message `json:"-"`

	Events []Event    `json:"events"` // oldest first
	Groups []Standing `json:"groups"` // by name; none for a message that will never be delivered

	// Notes say what may be missing, and why.
	Notes []string `json:"notes"`
}

// Stage says whether a message has reached its topic.
type Stage string

// The stages.
const (
	StageStored     Stage = "stored"
	StageDelayed    Stage = "delayed"      // by a level or a timer
	StageRecalled   Stage = "recalled"     // while it was delayed
	StageHalf       Stage = "half message" // its transaction is open or, unless there is a trace to tell, was rolled back
	StageRolledBack Stage = "rolled back"
	StageAbandoned  Stage = "abandoned" // the broker has given up asking for its transaction's verdict
	StageMissing    Stage = "missing"   // only the trace or a later copy is found: it has expired, or its broker is away
)

// Timelines returns what has happened to each message that has a key or an id, oldest first.
// It goes by the copies on the brokers, the groups' offsets, what their members say and, where
// it is on, the message trace. An empty topic means all, and costs a request for each.
func (a *messageAdmin) Timelines(ctx context.Context, topic, keyOrID string) ([]Timeline, error) {
	defer a.running()()
	topic, keyOrID = strings.TrimSpace(topic), strings.TrimSpace(keyOrID)
	if err := required("Key", keyOrID); err != nil {
		return nil, err
	}
	tr, err := a.newTracker(ctx)
	if err != nil {
		return nil, err
	}
	messages, err := tr.findMessages(ctx, topic, keyOrID)
	if err != nil {
		return nil, err
	}
	if len(messages) == 0 {
		tr.noteSlaves(tr.nodes.readers())
		return nil, tr.missing(fmt.Errorf("%w: none has the key or id %q", ErrMessageNotFound, keyOrID))
	}

	var timelines []Timeline
	for _, m := range messages[max(len(messages)-MaxTimelines, 0):] {
		h, err := tr.history(ctx, m)
		if err != nil {
			return nil, err
		}
		timelines = append(timelines, tr.timeline(ctx, h))
	}
	if len(messages) > MaxTimelines {
		timelines[0].Notes = append(timelines[0].Notes, fmt.Sprintf("only the newest %d of the messages with this key are followed; ask for an older one by its id", MaxTimelines))
	}
	return timelines, tr.err()
}

// findMessages returns the oldest copy of each message that has a key or an id. Of one that only the trace has, it returns a description.
func (tr *tracker) findMessages(ctx context.Context, topic, keyOrID string) (messages []*Message, _ error) {
	scope, err := tr.messageAdmin.newSearch(ctx, topic)
	if err != nil {
		return nil, err
	}
	s := tr.newSearch(sortedSet(append(scope.topics, parkingTopics()...)))
	s.byKey(ctx, keyOrID)
	// One message's id may be another's key, as a reply has that of its request.
	if isGeneratedID(keyOrID) || !slices.ContainsFunc(s.sorted(), tr.isApplicationMessage) {
		byKey := s.found
		s.found = map[string]*Message{} // byID stops as soon as anything is found
		s.byID(ctx, topic, keyOrID)
		maps.Copy(s.found, byKey)
	}
	copies := tr.take(s)
	topic = tr.namespace.Strip(topic)
	for _, c := range copies {
		inScope := topic == "" || topic == c.Topic || topic == c.Queue.Topic
		if inScope && tr.isApplicationMessage(c) && !isRecall(c) && !slices.ContainsFunc(messages, func(m *Message) bool { return tr.isCopy(c, m) }) {
			messages = append(messages, c)
		}
	}

	if tr.namespace != "" { // the trace names no namespace, so a message that only it has may be another's
		return messages, nil
	}
	records, _ := tr.readTrace(ctx, keyOrID) // each history tells of its own gaps
	for _, r := range records {
		isKnown := slices.ContainsFunc(messages, func(m *Message) bool { return m.ID == r.MsgID })
		if r.Kind != tracerecord.Pub || isKnown {
			continue
		}
		if topic == "" || topic == r.Topic {
			messages = append(messages, &Message{Delivery: rocketmq.Delivery{
				Message: rocketmq.Message{ID: r.MsgID, Topic: r.Topic, Tag: r.Tag, Keys: r.Keys}, StoreTime: r.Time,
			}})
		}
	}
	slices.SortStableFunc(messages, func(x, y *Message) int { return x.StoreTime.Compare(y.StoreTime) })
	return messages, nil
}

// isGeneratedID reports whether text has the form of the ids that clients and brokers make: 16 bytes or more, in hex.
func isGeneratedID(text string) bool {
	id, err := hex.DecodeString(text)
	return err == nil && len(id) >= 16
}

// isApplicationMessage is false for a message of the trace, which has the keys and
// ids of those that it tells of, and for another namespace's message in a broker's own topic.
func (tr *tracker) isApplicationMessage(m *Message) bool {
	if m.Topic == "" || names.IsSystem(m.Topic) || m.Topic == tr.namespace.Strip(tr.traceTopic) {
		return false
	}
	if slices.Contains(parkingTopics(), m.Queue.Topic) {
		return tr.namespace.Contains(m.System.Get(remote.PropRealTopic))
	}
	records, unreadable := tracerecord.Parse(string(m.Body))
	return len(records) == 0 || unreadable > len(records)
}

func (tr *tracker) timeline(ctx context.Context, h *history) Timeline {
	m := h.message
	t := Timeline{ID: m.ID, Topic: m.Topic, Tag: m.Tag, Keys: m.Keys, Stage: h.stage(), Events: h.events(), Groups: tr.standings(ctx, h, h.groups), Notes: h.notes}
	for _, c := range h.copies {
		if !isRecall(c.Message) {
			t.Copies = append(t.Copies, c.Message)
		}
	}
	if t.Stage == StageDelayed {
		t.Due = h.lastCopy("").due
	}
	if len(h.records) == 0 {
		t.Notes = append(t.Notes, "no trace of it was found in "+cmp.Or(tr.traceTopic, names.TraceTopic)+", so handlers' calls are not shown")
	}
	if len(h.copies) > 0 && !h.indexed {
		t.Notes = append(t.Notes, notIndexed)
	}
	if silent := tr.failedNodes(); silent != "" {
		t.Notes = append(t.Notes, "copies and trace records may be missing, for lack of an answer from "+silent)
	}
	return t
}

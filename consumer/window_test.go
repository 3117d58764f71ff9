package consumer

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/rocketmqgo/rocketmq-go"
)

// windowModel drives a window as the engine does, beside a plain list of what is unsettled.
type windowModel struct {
	window    *window
	sub       *subscription
	lanes     map[int64]string // of the unsettled messages, by offset
	out       []*entry
	committed int64
}

func (m *windowModel) fetch(t *rapid.T) {
	w := m.window
	offset := w.next + rapid.Int64Range(0, 2).Draw(t, "filtered out")
	key := strconv.Itoa(rapid.IntRange(0, 3).Draw(t, "key"))
	w.add(&entry{offset: offset, sub: m.sub, delivery: &rocketmq.Delivery{Message: rocketmq.Message{ShardingKey: key}}})
	w.next = offset + 1
	m.lanes[offset] = map[Order]string{Concurrent: strconv.FormatInt(offset, 10), OrderByKey: key}[w.order]
}

func (m *windowModel) take(t *rapid.T) {
	if m.window.peek() == nil {
		t.Skip()
	}
	limit := rapid.IntRange(1, 4).Draw(t, "limit")
	batch := m.window.take(nil, limit, math.MaxInt64)
	if len(batch) == 0 || len(batch) > limit {
		t.Fatalf("took %d with a limit of %d", len(batch), limit)
	}
	for i, e := range batch {
		if _, unsettled := m.lanes[e.offset]; !unsettled || slices.Contains(m.out, e) {
			t.Fatalf("offset %d started twice", e.offset)
		}
		for offset, lane := range m.lanes {
			earlierInBatch := slices.ContainsFunc(batch[:i], func(other *entry) bool { return other.offset == offset })
			if lane == m.lanes[e.offset] && offset < e.offset && !earlierInBatch {
				t.Fatalf("offset %d overtook %d", e.offset, offset)
			}
		}
	}
	m.out = append(m.out, batch...)
}

func (m *windowModel) conclude(t *rapid.T) {
	if len(m.out) == 0 {
		t.Skip()
	}
	i := rapid.IntRange(0, len(m.out)-1).Draw(t, "which")
	e := m.out[i]
	switch outcome := rapid.IntRange(0, 2).Draw(t, "outcome"); {
	case e.state == suspended || outcome == 0:
		m.window.requeue(e)
	case outcome == 1:
		m.window.suspend(e)
		return
	default:
		m.window.settle(e)
		delete(m.lanes, e.offset)
	}
	m.out = slices.Delete(m.out, i, i+1)
}

func (m *windowModel) check(t *rapid.T) {
	w := m.window
	want := slices.Min(append(slices.Collect(maps.Keys(m.lanes)), w.next))
	if got := w.commitOffset(); got != want || got < m.committed {
		t.Fatalf("the commit offset went from %d to %d, want %d", m.committed, got, want)
	}
	m.committed = want
	if w.unsettled() != len(m.lanes) || w.count[waiting] != len(m.lanes)-len(m.out) {
		t.Fatalf("it counts %v, with %d unsettled and %d out", w.count, len(m.lanes), len(m.out))
	}
	if len(m.out) == 0 && len(m.lanes) > 0 && w.peek().offset != want {
		t.Fatalf("nothing is out, and offset %d cannot start", want)
	}
	if len(m.lanes) == 0 && len(w.lanes)+len(w.entries) > 0 {
		t.Fatalf("an empty window keeps %d lanes and %d entries", len(w.lanes), len(w.entries))
	}
}

func TestWindowCommitsTheLowestUnsettledOffsetAndKeepsOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		order := rapid.SampledFrom([]Order{Concurrent, OrderByQueue, OrderByKey}).Draw(t, "order")
		m := &windowModel{window: newWindow(order, 100), sub: &subscription{}, lanes: map[int64]string{}}
		t.Repeat(map[string]func(*rapid.T){"fetch": m.fetch, "take": m.take, "conclude": m.conclude, "": m.check})
	})
}

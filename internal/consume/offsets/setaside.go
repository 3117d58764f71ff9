package offsets

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// SetAside knows which topics have retries set aside, and on which brokers.
//
// Those retries lie in the first queue of the group's retry topic, among all the others. Their
// reader has an offset of its own there, and that such an offset is stored says that there is
// something to read. The methods take the queue by which that reader is assigned.
type SetAside struct {
	store OnBrokers
	found func()
	noted func()

	mu      sync.Mutex
	lookups map[rocketmq.Queue]*lookup
	stored  map[rocketmq.Queue]int64 // the first offset that this member has noted
	latest  map[rocketmq.Queue]int64 // and the latest, until its reader is known to have passed it
}

// lookup is the question whether one offset is stored.
type lookup struct {
	exists, asking bool
	due            bool // there is no answer yet, or it may be out of date
}

// NewSetAside calls found when [SetAside.Existing] may have more to return, and noted when this
// member first meets a topic's set-aside retries on a broker. Neither may block.
func NewSetAside(s *session.Session, group string, found, noted func()) *SetAside {
	return &SetAside{
		store: OnBrokers{Session: s, Group: group}, found: found, noted: noted,
		lookups: map[rocketmq.Queue]*lookup{}, stored: map[rocketmq.Queue]int64{}, latest: map[rocketmq.Queue]int64{},
	}
}

// Store returns where the reader of q keeps its offset and its marker.
func (a *SetAside) Store(q rocketmq.Queue) Store { return setAsideStore{a.store, q} }

// Note makes sure that q's reader will come to offset. The retry queue must not be committed past it before that.
func (a *SetAside) Note(ctx context.Context, q rocketmq.Queue, offset int64) error {
	a.mu.Lock()
	first, known := a.stored[q] // a broker that has crashed may have forgotten it
	a.mu.Unlock()
	if !known || offset < first {
		first = offset
	}
	stored, err := a.store.readMarker(ctx, q)
	isNew := err == nil && stored == 0
	if isNew {
		err = a.Store(q).Write(ctx, q, first)
	}
	if err != nil {
		return err
	}
	a.mu.Lock()
	a.stored[q], a.latest[q] = first, max(a.latest[q], offset)
	a.mu.Unlock()
	if isNew || !known {
		a.noted()
	}
	return nil
}

// Reconnected notes again what a broker may have forgotten in a crash. It does not block.
func (a *SetAside) Reconnected(broker string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for q, offset := range a.stored {
		if q.Broker == broker {
			a.store.Session.Go(func(ctx context.Context) { untilAnswered(ctx, func() error { return a.Note(ctx, q, offset) }) })
		}
	}
}

// Existing returns those of the queues that are known to have an offset, and asks about the rest:
// once, or again if the last answer is in doubt or lookAgain is set. It does not block.
func (a *SetAside) Existing(queues []rocketmq.Queue, lookAgain bool) (existing []rocketmq.Queue) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.lookups, func(q rocketmq.Queue, _ *lookup) bool { return !slices.Contains(queues, q) })
	for _, q := range queues {
		l := a.lookups[q]
		if l == nil {
			l = &lookup{due: true}
			a.lookups[q] = l
		}
		if _, noted := a.stored[q]; noted || l.exists {
			existing = append(existing, q)
		} else if (l.due || lookAgain) && !l.asking {
			l.due, l.asking = false, true
			a.store.Session.Go(func(ctx context.Context) { untilAnswered(ctx, func() error { return a.ask(ctx, q, l) }) })
		}
	}
	return existing
}

// Unread returns the matching topics of which this member has noted a retry that its reader has not passed.
// It leaves out those whose broker does not answer.
func (a *SetAside) Unread(ctx context.Context, matches func(topic string) bool) (topics []string) {
	a.mu.Lock()
	latest := maps.Clone(a.latest)
	a.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, request.StragglerWait)
	defer cancel()
	for q, offset := range latest {
		if slices.Contains(topics, q.Topic) || !matches(q.Topic) {
			continue
		}
		committed, err := a.Store(q).Read(ctx, q)
		if err != nil {
			continue
		}
		if committed[q] <= offset {
			topics = append(topics, q.Topic)
			continue
		}
		a.mu.Lock()
		if a.latest[q] == offset {
			delete(a.latest, q)
		}
		a.mu.Unlock()
	}
	return topics
}

// Doubt calls found, and has the next Existing ask again.
func (a *SetAside) Doubt() {
	a.mu.Lock()
	for _, l := range a.lookups {
		l.due = true
	}
	a.mu.Unlock()
	a.found()
}

func (a *SetAside) ask(ctx context.Context, q rocketmq.Queue, l *lookup) error {
	stored, err := a.store.readMarker(ctx, q)
	a.mu.Lock()
	if err != nil && a.lookups[q] == l {
		a.mu.Unlock()
		return err
	}
	l.exists, l.asking = stored > 0, false
	isNews := l.exists || l.due
	a.mu.Unlock()
	if isNews {
		a.found()
	}
	return nil
}

// untilAnswered reports nothing. The queues on that broker report what keeps it from answering.
func untilAnswered(ctx context.Context, ask func() error) {
	for pace := (backoff.Backoff{Min: time.Second, Max: 30 * time.Second}); ask() != nil && pace.Wait(ctx); {
	}
}

// setAsideStore is the [Store] of one reader, whichever queue it is asked about.
// It keeps the offset where markers are, and adds 1 so that 0 means none.
type setAsideStore struct {
	brokers OnBrokers
	queue   rocketmq.Queue
}

func (s setAsideStore) Read(ctx context.Context, queues ...rocketmq.Queue) (map[rocketmq.Queue]int64, error) {
	stored, err := s.brokers.readMarker(ctx, s.queue)
	if stored == 0 {
		return nil, err
	}
	return map[rocketmq.Queue]int64{queues[0]: int64(stored) - 1}, nil
}

func (s setAsideStore) Write(ctx context.Context, _ rocketmq.Queue, offset int64) error {
	return s.brokers.writeMarker(ctx, s.queue, marker(offset+1))
}

func (s setAsideStore) readMarker(ctx context.Context, _ rocketmq.Queue) (marker, error) {
	return s.brokers.readMarker(ctx, s.markerQueue())
}

func (s setAsideStore) writeMarker(ctx context.Context, _ rocketmq.Queue, m marker) error {
	return s.brokers.writeMarker(ctx, s.markerQueue(), m)
}

func (s setAsideStore) markerQueue() rocketmq.Queue {
	s.queue.ID++
	return s.queue
}

package offsets

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

const markerRequestsAtOnce = 16

// PopMarkers keeps the markers of one topic on one broker, for a member that pops. The broker moves the
// group's offsets itself, and after a power cut they can lie past new messages that no POP has brought.
type PopMarkers struct {
	positions     *Positions
	topic, broker string
	checking      chan struct{} // held during a check

	mu      sync.Mutex
	checked session.Connection        // on which the offsets were last right
	popped  map[rocketmq.Queue]marker // the last that this member had
	unsaved map[rocketmq.Queue]marker
}

// PopMarkers does no I/O.
func (p *Positions) PopMarkers(topic, broker string) *PopMarkers {
	return &PopMarkers{
		positions: p, topic: topic, broker: broker, checking: make(chan struct{}, 1),
		popped: map[rocketmq.Queue]marker{}, unsaved: map[rocketmq.Queue]marker{},
	}
}

// Note is told of the last message that a POP brought from q.
func (pm *PopMarkers) Note(q rocketmq.Queue, offset int64, storeTime time.Time) {
	pm.mu.Lock()
	defer pm.mu.Unlock()
	if m := newMarker(offset, storeTime); m > pm.popped[q] { // replies may overtake each other
		pm.popped[q], pm.unsaved[q] = m, m
	}
}

// Save stores what has been noted since the last call, for later members. It gives up soon, as the next POP brings a newer marker.
func (pm *PopMarkers) Save(ctx context.Context) {
	pm.mu.Lock()
	unsaved := maps.Clone(pm.unsaved)
	clear(pm.unsaved)
	pm.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, request.StragglerWait)
	defer cancel()
	_ = pm.eachQueue(func(q rocketmq.Queue) error {
		if m, found := unsaved[q]; found {
			return pm.positions.store.writeMarker(ctx, q, m)
		}
		return nil
	})
}

// Check comes before each POP. If the master may have restarted or changed since the last time, it may have lost
// its latest offsets and messages. Check then sets the mode marker again, and takes the group back to the first
// new message of each queue that reuses offsets.
func (pm *PopMarkers) Check(ctx context.Context) error {
	select {
	case pm.checking <- struct{}{}:
		defer func() { <-pm.checking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	master, err := pm.positions.session.MasterConnection(ctx, pm.broker)
	if err != nil {
		return err
	}
	if pm.swapChecked(master) == master {
		return nil
	}
	if err = pm.checkAll(ctx); err != nil {
		pm.Doubt()
	}
	return err
}

func (pm *PopMarkers) checkAll(ctx context.Context) error {
	if err := pm.positions.markPopping(ctx, pm.topic, pm.broker, pm.queues()); err != nil {
		return err
	}
	return pm.eachQueue(func(q rocketmq.Queue) error {
		err := pm.check(ctx, q)
		if request.IsFinal(err) || names.IsRetry(q.Topic) && session.CodeOf(err) >= 0 { // the topic may be missing, or the right to ask
			return nil
		}
		return err
	})
}

// Doubt is told of a request that got no answer. A connection can seem open long after its broker has lost power.
func (pm *PopMarkers) Doubt() { pm.swapChecked(session.Connection{}) }

func (pm *PopMarkers) swapChecked(master session.Connection) (before session.Connection) {
	pm.mu.Lock()
	defer pm.mu.Unlock()
	before, pm.checked = pm.checked, master
	return before
}

func (pm *PopMarkers) queues() []rocketmq.Queue {
	if r := pm.positions.session.CachedRoute(pm.topic); r != nil {
		return queuesOn(r, pm.broker)
	}
	return nil
}

// eachQueue leaves out a static topic, whose queues a POP knows by other numbers.
func (pm *PopMarkers) eachQueue(do func(rocketmq.Queue) error) error {
	queues := slices.DeleteFunc(pm.queues(), route.IsLogical)
	for _, retries := range popRetryTopics(pm.positions.session, pm.positions.config.Group, pm.topic) {
		queues = append(queues, rocketmq.Queue{Topic: retries, Broker: pm.broker})
	}
	var all errgroup.Group
	all.SetLimit(markerRequestsAtOnce)
	for _, q := range queues {
		all.Go(func() error { return do(q) })
	}
	return all.Wait()
}

func (pm *PopMarkers) check(ctx context.Context, q rocketmq.Queue) error {
	p := pm.positions
	saved, err := p.store.readMarker(ctx, q)
	if err != nil {
		return err
	}
	pm.mu.Lock()
	own := pm.popped[q]
	pm.mu.Unlock()
	for _, m := range slices.Compact([]marker{own, saved}) {
		first, lost, err := pm.firstAfterLost(ctx, q, m)
		if err != nil {
			return err
		}
		if lost {
			return pm.goBack(ctx, q, first)
		}
	}
	return nil
}

// firstAfterLost reports whether q has lost the marked message, and if so where its newer messages begin.
// It pulls only when the times suggest a loss, since a pull moves the position of the RocksDB POP service.
func (pm *PopMarkers) firstAfterLost(ctx context.Context, q rocketmq.Queue, m marker) (first int64, lost bool, err error) {
	p := pm.positions
	if m == 0 {
		return 0, false, nil
	}
	if first, err = p.session.OffsetAt(ctx, p.config.Group, q, m.storeTime().Add(time.Millisecond)); err != nil {
		return 0, false, err
	}
	offset := m.offsetNear(first)
	if offset < first {
		return 0, false, nil
	}
	lost, oldest, err := p.isLost(ctx, q, m, offset)
	if reset, isReset := errors.AsType[resetTo](err); isReset {
		return int64(reset), true, nil
	}
	return first, lost && (oldest == 0 || first > oldest), err // or else it has expired
}

func (pm *PopMarkers) goBack(ctx context.Context, q rocketmq.Queue, first int64) error {
	p := pm.positions
	stored, err := p.store.Read(ctx, q)
	if err != nil {
		return err
	}
	if stored[q] > first {
		if err := p.store.Write(ctx, q, first); err != nil {
			return err
		}
		p.session.Report(rocketmq.Event{Kind: rocketmq.EventOffsetMoved, Queue: q, Offset: first, Err: ErrQueueCut})
	}
	if err := p.rewindPulls(ctx, []rocketmq.Queue{q}); err != nil {
		return err
	}
	pm.mu.Lock()
	delete(pm.popped, q)
	delete(pm.unsaved, q)
	pm.mu.Unlock()
	return p.store.writeMarker(ctx, q, 0) // or the next member would go back again
}

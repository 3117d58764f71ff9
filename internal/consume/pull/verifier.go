package pull

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	// landmarkReach bounds the filtered messages that are scanned again after a new connection.
	landmarkReach = 10_000

	// landmarkTrust is less time than it takes to delete a topic, make it anew and fill it.
	landmarkTrust = time.Second
)

var errReset = errors.New("the group's offset was reset")

// landmark is a message that the queue had at some offset. The zero value is none.
type landmark struct {
	offset    int64
	storeTime time.Time
	storeHost netip.AddrPort // the master that stored it, whose name and time its replicas keep
	id        string
}

func landmarkOf(d *rocketmq.Delivery) landmark {
	return landmark{d.QueueOffset, d.StoreTime, d.StoreHost, strings.Clone(d.System.Get(remote.PropUniqueID))}
}

func (l landmark) exists() bool { return !l.storeTime.IsZero() }

// position is what a source knows of whether its offsets are still right. A
// broker that loses power or changes masters can forget the end of a queue, and
// a topic can be made anew. Then new messages get old offsets.
type position struct {
	last      landmark  // the last message that was fetched
	lastSeen  time.Time // at the broker
	unchecked landmark  // an earlier one, which was not seen for a while before more were fetched

	// The connections to the master on which the offsets were last right.
	pulls, commits session.Connection

	sought       bool // the window began at a seek, which may yet prove to lie past the end
	topicDeleted bool // said the broker

	committed int64 // as the store has it; -1 if unknown
	recommit  bool  // even if that has not changed
}

func (p *position) forgetMessages() { p.last, p.unchecked = landmark{}, landmark{} }

// advance notes a pull that reached next, and whose last message was last.
func (p *position) advance(pulled *session.PullResponse, last landmark, next int64, now time.Time) {
	p.sought = p.sought && next > pulled.MaxOffset
	if !last.exists() {
		return
	}
	if !p.unchecked.exists() && now.Sub(p.lastSeen) >= landmarkTrust {
		p.unchecked = p.last
	}
	p.last, p.lastSeen = last, now
}

func (p *position) hasLandmarkNear(offset int64) bool {
	return p.last.exists() && offset-p.last.offset <= landmarkReach
}

// needsCheck reports whether the offsets must be verified before a commit over conn.
func (p *position) needsCheck(conn session.Connection) bool {
	return p.commits != conn || p.unchecked.exists() || p.topicDeleted
}

// verifier makes sure that a queue's offsets still mean the same messages, and goes back if not.
type verifier struct {
	config *Config
	env    *Env
	source *source
	turns  *semaphore.Weighted // of the broker
	turn   chan struct{}       // held during a check

	passOnReset func(offset int64) // set if resets of the queue are meant for another reader

	largeMessages atomic.Bool // the latest that were fetched
}

// pull reads from the master, without a filter. Any pull may be the one that is told of a reset.
func (v *verifier) pull(ctx context.Context, offset int64, maxMessages int) (session.PullResponse, error) {
	if err := v.turns.Acquire(ctx, usualReplySize); err != nil {
		return session.PullResponse{}, err
	}
	pulled, err := v.env.Session.Pull(ctx, session.PullRequest{
		Group: v.config.Group, Queue: v.source.queue, Offset: offset, MaxMessages: maxMessages,
		Small: maxMessages == 1 && !v.largeMessages.Load(),
	})
	v.turns.Release(usualReplySize)
	if pulled.Reset {
		v.reset(pulled.NextOffset)
	}
	return pulled, err
}

// reset obeys an operator.
func (v *verifier) reset(offset int64) {
	if v.passOnReset != nil {
		v.passOnReset(offset)
		return
	}
	v.source.update(func() { v.source.seekLocked(offset) })
	v.env.Session.Report(rocketmq.Event{Kind: rocketmq.EventOffsetMoved, Queue: v.source.queue, Offset: offset, Err: errReset})
}

// doubts reports whether pulled came from a master whose offsets may have changed their meaning since the pull before.
func (v *verifier) doubts(pulled session.PullResponse) bool {
	if pulled.Replica != remote.MasterID {
		return false
	}
	v.source.mu.Lock()
	defer v.source.mu.Unlock()
	p := &v.source.position
	if p.pulls == (session.Connection{}) && !p.last.exists() {
		p.pulls = pulled.Connection
	}
	return p.topicDeleted || p.pulls != pulled.Connection
}

// afterPull does what a pull has left to do: check a landmark, or find one.
func (v *verifier) afterPull(ctx context.Context, pulled session.PullResponse) error {
	s := v.source
	s.mu.Lock()
	p, w, next := s.position, s.window, s.window.next
	s.mu.Unlock()
	if pulled.Replica != remote.MasterID || ctx.Err() != nil {
		return nil
	}
	if p.unchecked.exists() {
		return v.verify(ctx)
	}
	if next <= pulled.MinOffset || next > pulled.MaxOffset || p.hasLandmarkNear(next) {
		return nil
	}
	found, pulled, err := v.landmarkAt(ctx, next-1)
	s.update(func() {
		if s.window == w && found.exists() && found.offset < next && pulled.Connection == s.position.pulls {
			s.position.advance(&pulled, found, next, time.Now())
			s.commitSoon() // for its marker
		}
	})
	return err
}

// messageAt returns the first message at or after offset, or nil.
func (v *verifier) messageAt(ctx context.Context, offset int64) (*rocketmq.Delivery, session.PullResponse, error) {
	pulled, err := v.pull(ctx, offset, 1)
	if err != nil || pulled.Code != remote.Success {
		return nil, pulled, err
	}
	request := session.PullRequest{Queue: v.source.queue, Offset: offset}
	u := newUnpacker(new(remote.RecordDecoder), v.env.Session.Decoder, &request, &pulled)
	for m := range u.messages() {
		return m.delivery, pulled, nil
	}
	return nil, pulled, nil
}

// landmarkAt is messageAt for a landmark.
func (v *verifier) landmarkAt(ctx context.Context, offset int64) (landmark, session.PullResponse, error) {
	d, pulled, err := v.messageAt(ctx, offset)
	if d == nil {
		return landmark{}, pulled, err
	}
	return landmarkOf(d), pulled, nil
}

// verify looks for the queue's landmark on the master. Afterwards the position holds on the present connections.
func (v *verifier) verify(ctx context.Context) error {
	select {
	case v.turn <- struct{}{}:
		defer func() { <-v.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	s := v.source
	commits, err := v.env.Session.MasterConnection(ctx, v.env.Session.BrokerOf(s.queue))
	if err != nil {
		return err
	}
	s.mu.Lock()
	p, w, next := s.position, s.window, s.window.next
	s.mu.Unlock()

	resume, cut, pulled, err := v.compare(ctx, p, next)
	if err != nil {
		return err
	}
	if pulled.Replica != remote.MasterID {
		return rocketmq.ErrBrokerUnavailable
	}
	s.update(func() {
		now := &s.position
		cut = cut && s.window == w
		if s.window != w { // a seek or an eviction has come between
			return
		}
		now.pulls, now.commits, now.topicDeleted, now.unchecked = pulled.Connection, commits, false, landmark{}
		if now.last == p.last {
			now.lastSeen = time.Now()
		}
		if cut {
			resume = min(resume, w.commitOffset())
			s.seekLocked(resume)
		} else if resume = max(resume, w.lastAdded+1); resume < next && w.next == next {
			// Only what the filter left out is read again, in case those offsets are among the reused.
			w.next = resume
			s.flow.interrupt()
		}
	})
	if cut {
		v.env.Session.Report(rocketmq.Event{Kind: rocketmq.EventOffsetMoved, Queue: s.queue, Offset: resume, Err: offsets.ErrQueueCut})
	}
	return nil
}

// compare returns where a queue that has fetched up to next must go on, and whether messages before that are gone.
func (v *verifier) compare(ctx context.Context, p position, next int64) (resume int64, cut bool, pulled session.PullResponse, err error) {
	if !p.last.exists() {
		_, pulled, err = v.landmarkAt(ctx, max(next-1, 0))
		if p.topicDeleted {
			return pulled.MinOffset, next > pulled.MinOffset, pulled, err
		}
		if next > pulled.MaxOffset && !p.sought {
			return max(pulled.MinOffset, pulled.MaxOffset-offsets.BlindReplay), true, pulled, err
		}
		return next, false, pulled, err
	}

	for _, mark := range []landmark{p.unchecked, p.last} {
		if !mark.exists() || pulled.Connection == p.pulls && !p.topicDeleted && next <= pulled.MaxOffset {
			continue // what was fetched after the earlier one came over this very connection
		}
		var found landmark
		if found, pulled, err = v.landmarkAt(ctx, mark.offset); err != nil || pulled.Reset {
			return next, false, pulled, err
		}
		// A landmark that retention or compaction has removed says nothing against the queue.
		if mark.offset >= pulled.MaxOffset || found.exists() && found.offset == mark.offset && found != mark {
			resume, err = v.firstReused(ctx, mark, pulled.Connection, pulled.Connection.Addr == p.pulls.Addr)
			return max(resume, pulled.MinOffset), true, pulled, err
		}
	}
	if pulled.Connection == p.pulls && !p.topicDeleted && next <= pulled.MaxOffset {
		return next, false, pulled, nil
	}
	return max(p.last.offset+1, pulled.MinOffset), false, pulled, nil
}

// firstReused finds the first message that is newer than a landmark which is gone.
// Only the clock of the broker that stored the landmark can tell.
func (v *verifier) firstReused(ctx context.Context, lost landmark, master session.Connection, sameBroker bool) (int64, error) {
	if !sameBroker {
		if shared, err := v.findShared(ctx, lost, master); err != nil || shared.exists() {
			return shared.offset + 1, err
		}
	}
	newer, err := v.env.Session.OffsetAt(ctx, v.config.Group, v.source.queue, lost.storeTime.Add(time.Millisecond))
	if !sameBroker || newer > lost.offset {
		newer = min(newer, lost.offset+1-offsets.BlindReplay)
	}
	return newer, err
}

// findShared looks, in growing steps, for a message that a new master copied from the one that stored
// a lost landmark. Up to that message their logs are the same, and usually only a few came after it.
func (v *verifier) findShared(ctx context.Context, lost landmark, master session.Connection) (landmark, error) {
	for back := int64(1); back <= min(offsets.BlindReplay, lost.offset); back *= 2 {
		found, pulled, err := v.landmarkAt(ctx, lost.offset-back)
		if err != nil || pulled.Connection != master {
			return landmark{}, err
		}
		if found.exists() && found.offset < lost.offset && found.storeHost == lost.storeHost && !found.storeTime.After(lost.storeTime) {
			return found, nil
		}
	}
	return landmark{}, nil
}

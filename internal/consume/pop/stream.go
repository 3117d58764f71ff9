package pop

import (
	"context"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/internal/tally"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

const (
	// maxPops is how many POPs of one stream may be under way.
	maxPops = 8

	// crowdedReplies is how many replies must pass before more POPs are tried at once, after
	// one has found nothing. A broker passes over a queue that another POP is reading.
	crowdedReplies = 32

	// markerInterval is the least time between two rounds of a stream's markers.
	markerInterval = time.Second
)

// stream pops one topic from one broker.
type stream struct {
	streams   *Streams
	broker    *broker
	queue     rocketmq.Queue
	wireTopic string
	ctx       context.Context // ends when it stops
	stop      context.CancelFunc
	settled   func(error) // counts one message off; it needs the mutex
	markers   *offsets.PopMarkers

	subscription *subscription.Subscription
	queues       int     // that the broker has of the topic
	source       *source // if a feeder takes its messages
	master       string  // its address, or "" while there is none
	newMaster    wakeup.Signal

	opened, paused, stopped bool
	err                     error // why it cannot pop

	markersDue, savesMarkers bool

	inLine      int // claims
	requested   int // messages, by the POPs under way
	unsettled   int
	bytes       int
	messageSize int // the mean of the latest reply

	extraPops, crowdedFor int
	backlog               int64
	backlogSince          time.Time // about when its oldest message was stored; zero if there is none
	lastPop               time.Time

	work        tally.Counter
	lastFailure error // of a handler
}

func newStream(ss *Streams, q rocketmq.Queue) *stream {
	s := &stream{streams: ss, broker: ss.brokers[q.Broker], queue: q, wireTopic: ss.env.Session.Namespace.Wrap(q.Topic), paused: ss.env.Pauses.Has(q)}
	s.newMaster, s.markers = wakeup.New(), ss.env.Positions.PopMarkers(q.Topic, q.Broker)
	s.work = tally.NewCounter()
	s.master, _ = ss.env.Session.MasterAddr(q.Broker)
	s.ctx, s.stop = context.WithCancel(ss.requestCtx)
	s.settled = func(error) { s.unsettled-- }
	return s
}

func (s *stream) stopLocked() {
	s.stopped = true
	s.stop()
	s.streams.taker.stopLocked(s)
}

func (s *stream) run() {
	s.repeat("preparing to pop", func() error { return s.streams.env.Positions.BeginPop(s.ctx, s.queue.Topic, s.queue.Broker) })
	s.streams.update(func() {
		s.opened = true
		s.streams.goLocked(s.watchBacklog)
	})

	// A notification can promise what no POP then finds: messages that the filter skips, or that the broker holds back.
	fruitless := backoff.Backoff{Min: time.Millisecond, Max: 250 * time.Millisecond}
	failing := backoff.Backoff{Min: 50 * time.Millisecond, Max: 2 * time.Second}
	var lastWork time.Time
	for previous := int64(0); s.ctx.Err() == nil; {
		got, backlog, err := s.pop()
		scanning := backlog < previous // past messages that the filter skips
		if previous = backlog; err != nil {
			s.failed("popping", err)
			s.awaitNextTry(&failing)
			s.awaitMessages(0) // a broker that does not answer this claims no room
			continue
		}
		if failing.Reset(); got > 0 {
			lastWork = time.Now()
			fruitless.Reset()
		}
		if backlog > 0 && (got > 0 || scanning) {
			continue
		}
		began := time.Now()
		if backlog == 0 {
			s.awaitMessages(max(holdAfterWork, 2*min(began.Sub(lastWork), notificationHold/2)))
		}
		if got == 0 {
			backoff.Sleep(s.ctx, fruitless.Next()-time.Since(began))
		}
	}
}

// awaitMessages returns when the broker says that there are messages, or has held the request for so long.
func (s *stream) awaitMessages(hold time.Duration) {
	// A broker wakes one member for each message, so a member without room must not be among them.
	c := &claim{stream: s, granted: wakeup.New()}
	if !s.streams.room.await(c) {
		return
	}
	s.streams.update(func() { s.streams.room.releaseLocked(c) })
	s.repeat("waiting for messages", func() error {
		defer func() { hold = 0 }() // to end a failure as soon as it is over
		return s.broker.awaitMessages(s.ctx, c.subscription, hold)
	})
}

// repeat runs step until it succeeds or the stream stops.
func (s *stream) repeat(action string, step func() error) {
	for pace := (backoff.Backoff{Min: 50 * time.Millisecond, Max: 2 * time.Second}); s.ctx.Err() == nil; s.awaitNextTry(&pace) {
		err := step()
		if err == nil {
			return
		}
		s.failed(action, err)
	}
}

// awaitNextTry follows a failure. A new master need not wait out the pause that the old one has earned.
func (s *stream) awaitNextTry(pace *backoff.Backoff) {
	select {
	case <-time.After(pace.Next()):
	case <-s.newMaster:
		pace.Reset()
	case <-s.ctx.Done():
	}
}

func (s *stream) followMasterLocked() {
	before := s.master
	if s.master, _ = s.streams.env.Session.MasterAddr(s.queue.Broker); s.master != before && s.master != "" {
		s.newMaster.Notify()
	}
}

func (s *stream) failed(action string, err error) {
	if session.CodeOf(err) < 0 {
		s.markers.Doubt()
	}
	if s.ctx.Err() == nil {
		s.streams.update(func() { s.err = err })
		s.streams.env.Session.RefreshSoon(s.queue.Topic)
		s.reportFailure(action, err)
	}
}

func (s *stream) reportFailure(action string, err error) {
	s.streams.env.Session.ReportFailure(action+" on "+s.queue.Broker, rocketmq.Queue{Topic: s.queue.Topic}, err)
}

// pop waits for room and makes one POP. It reads the reply even if the stream has
// stopped meanwhile, so that its messages are handed back.
func (s *stream) pop() (got int, backlog int64, err error) {
	ss := s.streams
	c := &claim{stream: s, granted: wakeup.New()}
	if !ss.room.await(c) {
		return 0, 0, nil
	}
	overdue := time.AfterFunc(claimPatience, func() { ss.update(func() { ss.room.releaseLocked(c) }) })
	var reply popped
	asked := time.Now()
	if err = s.markers.Check(s.ctx); err == nil {
		reply, err = s.broker.pop(ss.requestCtx, c)
	}
	overdue.Stop()
	messages := s.decode(c, &reply)

	ss.update(func() {
		ss.room.releaseLocked(c)
		if err == nil {
			s.err = nil
			s.noteBacklogLocked(reply.backlog, messages)
			s.work.Pulled(s.lastPop, len(messages), s.lastPop.Sub(asked))
		}
		ss.taker.addLocked(c, s.sortLocked(messages))
		if len(messages) == ss.config.PopBatch {
			s.addPopLocked()
		}
		if len(messages) > 0 {
			s.saveMarkersSoonLocked()
		}
	})
	return len(messages), reply.backlog, err
}

// saveMarkersSoonLocked saves them at once after a quiet time, and when the stream stops.
func (s *stream) saveMarkersSoonLocked() {
	if s.markersDue = true; s.savesMarkers {
		return
	}
	s.savesMarkers = true
	isDue := func() bool {
		s.savesMarkers, s.markersDue = s.markersDue, false
		return s.savesMarkers
	}
	s.streams.goLocked(func() {
		for s.streams.holds(isDue) {
			s.markers.Save(s.streams.requestCtx)
			backoff.Sleep(s.ctx, markerInterval)
		}
	})
}

// sortLocked settles the messages that are not for the application, and returns the others.
func (s *stream) sortLocked(messages []message) []*message {
	wanted, bytes := make([]*message, 0, len(messages)), 0
	for i := range messages {
		m := &messages[i]
		s.unsettled, s.bytes, bytes = s.unsettled+1, s.bytes+m.size, bytes+m.size
		switch {
		case m.refused != nil:
			m.settleLocked(*m.refused)
		case s.stopped:
			m.handBackLocked()
		default:
			wanted = append(wanted, m)
		}
	}
	if len(wanted) > 0 {
		s.messageSize = bytes / len(wanted)
	}
	return wanted
}

// addPopLocked follows a full reply, and has one more POP under way while replies stay full.
func (s *stream) addPopLocked() {
	batch := s.streams.config.PopBatch
	if s.crowdedFor--; s.crowdedFor > 0 || s.extraPops+1 >= maxPops || s.inLine > 0 || s.backlog < int64((s.extraPops+2)*batch) {
		return
	}
	s.extraPops++
	s.streams.goLocked(func() {
		got := batch
		for got == batch {
			got, _, _ = s.pop() // run meets the same failure, and reports it
		}
		s.streams.update(func() {
			if s.extraPops--; got == 0 {
				s.crowdedFor = crowdedReplies
			}
		})
	})
}

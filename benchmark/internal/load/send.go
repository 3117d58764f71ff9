package load

import (
	"crypto/rand"
	"encoding/binary"
	mathrand "math/rand/v2"
	"strconv"
	"sync"
	"time"
)

// Tag is on every message.
const Tag = "paid"

// The numbers of different keys and bodies, as in Java's program.
const (
	DistinctKeys   = 1000
	DistinctBodies = 64
)

const maxBodyShift = 1 << 10 // larger random bodies overlap

// Slot is one sender's next message.
type Slot struct {
	Topic       string
	Keys        [1]string
	ShardingKey string
	Body        []byte
	DeliverAt   time.Time

	sent time.Time
}

// Messages makes random messages without allocating.
type Messages struct {
	job    Job
	made   time.Time
	bodies [DistinctBodies][]byte
	keys   []string
}

// NewMessages returns the messages of a job.
func NewMessages(job Job) *Messages {
	m := &Messages{job: job, made: time.Now()}
	noise := make([]byte, job.BodySize+DistinctBodies*maxBodyShift)
	_, _ = rand.Read(noise) // it never fails
	for i := range m.bodies {
		m.bodies[i] = noise[i*min(job.BodySize, maxBodyShift):][:job.BodySize]
	}
	for i, body := range job.Bodies {
		m.bodies[i] = []byte(body)
	}
	for i := range DistinctKeys {
		m.keys = append(m.keys, "order-"+strconv.Itoa(i))
	}
	return m
}

// Fill puts the next message in a slot. A timer is due in one to ten hours.
func (m *Messages) Fill(s *Slot) {
	n := mathrand.Uint32()
	s.Topic, s.Keys[0] = m.job.Topics[n%uint32(len(m.job.Topics))], m.keys[n%DistinctKeys]
	if m.job.ShardingKeys {
		s.ShardingKey = s.Keys[0]
	}
	s.Body = m.bodies[n>>16%DistinctBodies]
	// One clock to read, as with Java's nanoTime, where time.Now has two.
	if s.sent = m.made.Add(time.Since(m.made)); m.job.Kind == Timer {
		s.DeliverAt = s.sent.Add(time.Hour + mathrand.N(9*time.Hour))
	}
}

// Send has job.Parallel goroutines call send until the job's time is up.
func Send(job Job, send func(*Slot) error) Result {
	var meter Meter
	messages := NewMessages(job)
	meter.Begin()
	loop(job, messages, func(s *Slot) {
		err := send(s)
		meter.Record(1, time.Since(s.sent), err)
	})
	return meter.End()
}

func loop(job Job, messages *Messages, send func(*Slot)) {
	var senders sync.WaitGroup
	start := time.Now()
	for range job.Parallel {
		senders.Go(func() {
			s := new(Slot)
			for n := 0; n == 0 || s.sent.Sub(start) < job.Duration(); n++ {
				if job.Rate > 0 {
					// In whole milliseconds, as Java does too: an idle Go process sleeps no less.
					time.Sleep(time.Until(start.Add(time.Duration(n*job.Parallel*1000/job.Rate) * time.Millisecond)))
				}
				messages.Fill(s)
				send(s)
			}
		})
	}
	senders.Wait()
}

// Stopwatch times messages from their send to their handler, in one process.
type Stopwatch struct {
	meter Meter
	epoch time.Time
}

// NewStopwatch returns a stopwatch for one round.
func NewStopwatch() *Stopwatch { return &Stopwatch{epoch: time.Now()} }

func (w *Stopwatch) stamp(body []byte) { binary.BigEndian.PutUint64(body, uint64(time.Since(w.epoch))) }

// await reports whether so many messages are handled within a minute.
func (w *Stopwatch) await(messages int64) bool {
	for limit := time.Now().Add(time.Minute); w.meter.messages.Load() < messages; time.Sleep(time.Millisecond) {
		if time.Now().After(limit) {
			return false
		}
	}
	return true
}

// Handled takes the body of a delivery.
func (w *Stopwatch) Handled(body []byte) {
	w.meter.Record(1, time.Since(w.epoch)-time.Duration(binary.BigEndian.Uint64(body)), nil)
}

// SettleTime lets a new consumer take its queues before the first message.
const SettleTime = 2 * time.Second

// RequestTimeout is how long a request waits for its reply.
const RequestTimeout = 3 * time.Second

// SendRequests is Send for a job whose responder has only just started.
func SendRequests(job Job, request func(*Slot) error) Result {
	time.Sleep(SettleTime)
	return Send(job, request)
}

// Run sends the job's messages with the time in their bodies, and waits for their deliveries.
func (w *Stopwatch) Run(job Job, send func(*Slot) error) Result {
	time.Sleep(SettleTime)
	var sent int64
	messages := NewMessages(job)
	w.meter.Begin()
	loop(job, messages, func(s *Slot) {
		w.stamp(s.Body)
		if err := send(s); err != nil {
			w.meter.Record(1, 0, err)
		} else {
			sent++
		}
	})
	w.await(sent)
	return w.meter.End()
}

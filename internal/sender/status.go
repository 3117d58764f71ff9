package sender

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
)

// keptFailures is how many of the latest failed sends a Status has.
const keptFailures = 10

// Status is a sender at one moment.
type Status struct {
	Pending, PendingBytes int
	Brokers               []BrokerStatus // sorted
	Failed                int64
	Failures              []Failure // the latest first
}

// BrokerStatus is what the sends so far have shown of one broker.
type BrokerStatus struct {
	Name, Addr string
	State      BrokerState
	Err        error
	Requests   int
	RoundTrip  time.Duration
}

// BrokerState says whether messages go to a broker.
type BrokerState int

// The states, which producer.BrokerState puts into words.
const (
	Untried BrokerState = iota
	Healthy
	Busy
	Slow
	Down
)

// Failure is a send that failed.
type Failure struct {
	Time time.Time
	Err  error
}

// Status makes no request.
func (s *Sender) Status() (status Status) {
	status.Failed, status.Failures = s.reporter.failures.latest()
	inUse := s.topics.inUse()
	d, now := s.dispatcher, time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	status.Pending, status.PendingBytes = d.pending, d.pendingBytes
	brokers := map[*broker]bool{}
	for _, t := range inUse {
		for _, on := range t.sending.brokers {
			brokers[on.broker] = true
		}
	}
	for b := range brokers {
		status.Brokers = append(status.Brokers, d.describe(b, now))
	}
	slices.SortFunc(status.Brokers, func(a, b BrokerStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}

var brokerStates = [...]BrokerState{healthy: Healthy, busy: Busy, slow: Slow, down: Down}

func (d *dispatcher) describe(b *broker, now time.Time) BrokerStatus {
	status := BrokerStatus{
		Name: b.name, Addr: b.addr, State: brokerStates[b.condition(now)], Err: b.health.failure, Requests: len(b.requests), RoundTrip: b.health.roundTrip,
	}
	if _, err := d.session.SendAddr(b.name); err != nil {
		status.Addr, status.State, status.Err = "", Down, err
	} else if status.State == Healthy && b.replyInfo == nil {
		status.State = Untried
	}
	return status
}

// Load is for [session.Session.Observe].
func (s *Sender) Load() rocketmq.Load {
	s.dispatcher.mu.Lock()
	defer s.dispatcher.mu.Unlock()
	return rocketmq.Load{PendingSends: s.dispatcher.pending}
}

// failureLog counts the sends that failed, and keeps the latest.
type failureLog struct {
	mu    sync.Mutex
	count int64
	ring  [keptFailures]Failure
}

func (l *failureLog) add(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ring[l.count%keptFailures] = Failure{time.Now(), err}
	l.count++
}

func (l *failureLog) latest() (count int64, failures []Failure) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := l.count - 1; i >= max(l.count-keptFailures, 0); i-- {
		failures = append(failures, l.ring[i%keptFailures])
	}
	return l.count, failures
}

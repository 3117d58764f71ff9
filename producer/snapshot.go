package producer

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sender"
)

// Snapshot is a producer's state at one moment, for a health page or a test.
type Snapshot struct {
	ClientID string // as brokers show it

	// Pending messages are accepted, and wait for a broker or for its answer.
	Pending, PendingBytes int

	Brokers []BrokerSnapshot // of the topics in use, sorted

	// Failed counts the sends that have failed, not the attempts, and LastErrors
	// has the latest ten, newest first. Both leave out what [Middleware] refused.
	Failed     int64
	LastErrors []Failure
}

// BrokerSnapshot is what the sends so far have shown of one broker. An idle
// producer learns nothing new; [Producer.Ready] asks.
type BrokerSnapshot struct {
	Name  string
	Addr  string // of its master; empty while it has none
	State BrokerState
	Err   error // what keeps it in that state, if anything

	Requests  int           // that await its answer
	RoundTrip time.Duration // of recent sends; 0 until it is known
}

// BrokerState says whether messages go to a broker.
type BrokerState string

// The states of a broker.
const (
	BrokerUntried BrokerState = "untried" // it has not been sent a message yet
	BrokerHealthy BrokerState = "healthy"
	BrokerBusy    BrokerState = "busy" // it turned a request away, and gets more after a pause
	BrokerSlow    BrokerState = "slow" // other brokers are preferred
	BrokerDown    BrokerState = "down" // it gets nothing until it answers a probe
)

var brokerStates = map[sender.BrokerState]BrokerState{
	sender.Untried: BrokerUntried, sender.Healthy: BrokerHealthy, sender.Busy: BrokerBusy, sender.Slow: BrokerSlow, sender.Down: BrokerDown,
}

// Failure is a send that failed.
type Failure struct {
	Time time.Time
	Err  error // a *rocketmq.SendError
}

func snapshotOf(clientID string, status sender.Status) Snapshot {
	s := Snapshot{ClientID: clientID, Pending: status.Pending, PendingBytes: status.PendingBytes, Failed: status.Failed}
	for _, b := range status.Brokers {
		s.Brokers = append(s.Brokers, BrokerSnapshot{
			Name: b.Name, Addr: b.Addr, State: brokerStates[b.State], Err: b.Err, Requests: b.Requests, RoundTrip: b.RoundTrip,
		})
	}
	for _, failure := range status.Failures {
		s.LastErrors = append(s.LastErrors, Failure(failure))
	}
	return s
}

package remote

import "fmt"

// MemberReport is what this library's consumers add to their [RunningInfo]. Other clients' tools pass over it.
type MemberReport struct {
	Idle   string        `json:"idle,omitempty"` // why it has no queue
	Queues []QueueReport `json:"queues,omitempty"`
}

// ReportText cuts a text to the 256 characters that a report holds.
func ReportText(text string) string { return fmt.Sprintf("%.256s", text) }

// QueueReport says what a member is doing with one queue or, if the id is [AllQueues], with one broker's part of a topic.
type QueueReport struct {
	Queue       MessageQueue `json:"queue"`
	RetriesOf   string       `json:"retriesOf,omitempty"` // the topic, if only the retries that are set aside for it are read
	State       string       `json:"state"`
	Problem     string       `json:"problem,omitempty"`     // what keeps it in that state
	LastFailure string       `json:"lastFailure,omitempty"` // of a handler, if that was lately
	Buffered    int          `json:"buffered"`
	QueueProgressReport
}

// QueueProgressReport says which messages of a queue a member has settled: from the offset From up to To, every one that
// its present filter takes, except those in Unsettled. It has settled none from To on, unless Cut says that the list ends early.
type QueueProgressReport struct {
	From      int64       `json:"from"`
	To        int64       `json:"to"`
	Cut       bool        `json:"cut,omitempty"`
	Unsettled []Unsettled `json:"unsettled,omitempty"` // oldest first
}

// Unsettled is a message that a member has fetched and is not done with.
type Unsettled struct {
	Offset      int64  `json:"offset"`
	ID          string `json:"id"`
	Stored      int64  `json:"stored"` // epoch milliseconds on the broker's clock
	Failures    int    `json:"failures,omitempty"`
	Running     bool   `json:"running,omitempty"`     // in a handler
	SendingBack bool   `json:"sendingBack,omitempty"` // it has just failed, and no broker has taken the copy yet
	RetryMillis int64  `json:"retryMillis,omitempty"` // until its next attempt from memory
}

// The two states of a [QueueReport] in which nothing holds the queue up.
const (
	StateConsuming = "consuming"
	StateCaughtUp  = "caught up"
)

package pull

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/tally"
)

// stats is what one queue remembers for the admin tools.
type stats struct {
	work                  tally.Counter
	skipped               int64
	lastPull, lastConsume time.Time

	// unbrokenFrom is the offset since which the queue has passed over nothing that its present filter takes.
	unbrokenFrom int64
}

func (s *stats) pulled(now time.Time, messages int, took time.Duration) {
	s.work.Pulled(now, messages, took)
	s.lastPull = now
}

func (s *stats) consumed(now time.Time, handled, failed int, took time.Duration) {
	s.work.Consumed(now, handled, failed, took)
	s.lastConsume = now
}

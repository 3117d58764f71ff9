package load

import (
	"hash/crc32"
	"sync"
	"time"
)

// sendBackTime lets a consumer return its last failed messages to the broker before it is shut down.
const sendBackTime = 500 * time.Millisecond

// Drain counts the deliveries of a backlog.
type Drain struct {
	meter          Meter
	job            Job
	first          sync.Once
	begun, drained chan struct{}
}

// NewDrain returns the counter for a job.
func NewDrain(job Job) *Drain {
	return &Drain{job: job, begun: make(chan struct{}), drained: make(chan struct{})}
}

// Handle is the job's handler for one message, and reports whether it succeeded. A retry succeeds, and is not counted.
func (d *Drain) Handle(body []byte, offset int64, isRetry bool) bool {
	if isRetry {
		return true
	}
	if d.job.ReadsBody {
		crc32.ChecksumIEEE(body)
	}
	time.Sleep(d.job.HandlerTime)
	d.Count(1, offset)
	return !d.job.Fails(offset)
}

// Count takes deliveries, and the sum of their queue offsets.
func (d *Drain) Count(messages int, offsetSum int64) {
	d.first.Do(func() { d.meter.Begin(); close(d.begun) })
	d.meter.offsetSum.Add(offsetSum)
	if total := d.meter.messages.Add(int64(messages)); total >= d.job.Backlog && total-int64(messages) < d.job.Backlog {
		close(d.drained)
	}
}

// Wait returns when the backlog is drained or the job's time is up. The result is empty if nothing arrives in a minute.
func (d *Drain) Wait() Result {
	select {
	case <-d.begun:
	case <-time.After(time.Minute):
		return Result{}
	}
	select {
	case <-d.drained:
	case <-time.After(d.job.Duration() - time.Since(d.meter.began.at)):
	}
	result := d.meter.End()
	if d.job.FailEvery > 0 {
		time.Sleep(sendBackTime)
	}
	return result
}

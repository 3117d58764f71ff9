package load

import (
	"math"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

// A latency's bucket is its exponent and first six bits as a float, which resolves about 1%.
const (
	bucketShift = 52 - 6
	firstBucket = 1023 << 6 // of one nanosecond
)

// Meter measures one round. It is safe for concurrent use, and does not allocate.
type Meter struct {
	messages, failed, offsetSum atomic.Int64
	latencies                   [40 << 6]atomic.Int64

	began usage
}

type usage struct {
	at            time.Time
	cpu           time.Duration
	allocs, bytes uint64
}

func currentUsage() usage {
	var memory runtime.MemStats
	var process syscall.Rusage
	runtime.ReadMemStats(&memory)
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &process) // it fails only on a bad argument
	return usage{time.Now(), time.Duration(process.Utime.Nano() + process.Stime.Nano()), memory.Mallocs, memory.TotalAlloc}
}

// Begin starts the clock.
func (m *Meter) Begin() { m.began = currentUsage() }

// Record counts the outcome of messages that took as long as each other.
func (m *Meter) Record(messages int, took time.Duration, err error) {
	if err != nil {
		m.failed.Add(int64(messages))
		return
	}
	m.messages.Add(int64(messages))
	m.latencies[math.Float64bits(float64(max(took, 1)))>>bucketShift-firstBucket].Add(int64(messages))
}

// End stops the clock.
func (m *Meter) End() Result {
	now := currentUsage()
	return Result{
		Messages: m.messages.Load(), Failed: m.failed.Load(), OffsetSum: m.offsetSum.Load(),
		Seconds: now.at.Sub(m.began.at).Seconds(), CPUSeconds: (now.cpu - m.began.cpu).Seconds(),
		P50: m.percentile(0.50), P99: m.percentile(0.99),
		Allocs: float64(now.allocs - m.began.allocs), AllocBytes: float64(now.bytes - m.began.bytes),
		Goroutines: runtime.NumGoroutine(),
	}
}

func (m *Meter) percentile(share float64) float64 {
	left := share * float64(m.messages.Load())
	for i := range m.latencies {
		if count := m.latencies[i].Load(); count > 0 && left <= float64(count) {
			return math.Float64frombits(uint64(i+firstBucket)<<bucketShift|1<<(bucketShift-1)) / 1e6
		} else if count > 0 {
			left -= float64(count)
		}
	}
	return 0
}

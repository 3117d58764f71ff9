package pull

import (
	"math"
	"slices"
	"time"
)

const (
	// The bounds on how many pulls of one queue may be under way, if the buffer has room for them.
	minPullsAhead = 8
	maxPullsAhead = 64

	// farRoundTrip is where waiting for a broker costs more than having it send some messages twice.
	farRoundTrip = 2 * time.Millisecond

	// stridesKept is also about how many uneven pulls go by between two that fall short.
	stridesKept = 16
)

// stride predicts a queue's next pulls from its last ones, so that they need not wait for each other.
//
// A broker gives about 32 messages at most, so pulls usually move equally far. With a filter
// or with large messages they do not. Then those to a far broker are sent to overlap a little.
type stride struct {
	offsets  int64 // from one pull to the next
	messages int   // the most that a pull is expected to bring
	pulls    int   // how many may be under way. If that is 1, the two above say nothing

	recent    []int64       // how far the last pulls moved
	repeats   int           // how many in a row have moved as far as the one before
	roundTrip time.Duration // of the fastest pull
	depth     int           // enough pulls to keep answers coming for a round trip
}

func newStride() stride { return stride{pulls: 1, roundTrip: math.MaxInt64, depth: minPullsAhead} }

// forget follows a pull that says nothing of the next, as when it has reached the end of the queue.
func (s *stride) forget() { s.recent, s.pulls, s.depth = s.recent[:0], 1, minPullsAhead }

// note takes a pull that asked for so many messages, and what became of it. It must have moved.
func (s *stride) note(asked, got int, moved int64, took time.Duration) {
	// A pull that takes much longer than the fastest has waited behind others, so more of them would only wait too.
	s.roundTrip = min(s.roundTrip, took)
	if took <= 2*s.roundTrip {
		s.depth = min(s.depth+1, maxPullsAhead)
	} else {
		s.depth = max(s.depth-1, minPullsAhead)
	}

	if s.repeats++; len(s.recent) == 0 || moved != s.recent[len(s.recent)-1] {
		s.repeats = 0
	}
	if len(s.recent) == stridesKept {
		s.recent = slices.Delete(s.recent, 0, 1)
	}
	s.recent = append(s.recent, moved)

	s.offsets, s.messages = moved, max(got, int(min(moved, int64(asked))))
	switch least := slices.Min(s.recent); {
	case s.roundTrip >= farRoundTrip && len(s.recent) > 1 && least != slices.Max(s.recent) && 2*least >= mean(s.recent) && s.repeats < 3:
		s.offsets, s.pulls = least, min(len(s.recent), s.depth)
	case s.repeats > 0 && int64(got) == moved:
		s.pulls = s.depth
	default: // with a filter, two pulls may move equally far by chance
		s.pulls = min(max(s.repeats, 1), s.depth)
	}
}

func mean(values []int64) int64 {
	var sum int64
	for _, v := range values {
		sum += v
	}
	return sum / int64(len(values))
}

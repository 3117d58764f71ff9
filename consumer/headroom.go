package consumer

import "time"

const (
	// largeBacklog is where draining a queue starts to be mostly garbage collection.
	largeBacklog = 10_000

	headroomPiece     = 1 << 20
	maxHeadroomPieces = 32
	headroomLinger    = 10 * time.Second
)

// headroom spaces out garbage collections while there is a large backlog.
// Deliveries may be kept for ever, so their memory cannot be reused, and in a
// program with a small heap the collector would run a hundred times a second.
// It paces itself by the live heap, to which this adds bytes that it need not scan.
//
// Headroom takes only the part of the budget that messages have left unused.
type headroom struct {
	pieces []*[headroomPiece]byte // nil between backlogs
	needed time.Time
}

func (h *headroom) fit(unused int, backlog int64, now time.Time) {
	room := min(max(unused/headroomPiece, 0), maxHeadroomPieces)
	if backlog >= largeBacklog {
		h.needed = now
	}
	if now.Sub(h.needed) > headroomLinger {
		h.pieces = nil
	} else if h.pieces == nil {
		h.pieces = make([]*[headroomPiece]byte, room)
		for i := range h.pieces {
			h.pieces[i] = new([headroomPiece]byte)
		}
	}
	if room < len(h.pieces) {
		clear(h.pieces[room:])
		h.pieces = h.pieces[:room]
	}
}

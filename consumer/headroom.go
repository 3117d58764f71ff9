package consumer

import (
	"slices"
	"time"
)

const (
	// largeBacklog is where draining a queue starts to be mostly garbage collection.
	largeBacklog = 10_000

	headroomPiece     = 1 << 20
	maxHeadroomPieces = 32
	headroomReview    = 10 * time.Second
)

// headroom spaces out garbage collections while there is a large backlog.
// Deliveries may be kept for ever, so their memory cannot be reused, and in a
// program with a small heap the collector would run a hundred times a second.
// It paces itself by the live heap, to which this adds bytes that it need not scan.
//
// Headroom takes only the part of the budget that messages have left unused since the last review.
type headroom struct {
	pieces []*[headroomPiece]byte
	most   int
	needed bool
	review *time.Timer // nil between backlogs
}

func (e *engine) fitHeadroomLocked(backlog int64) {
	h := &e.headroom
	h.needed = h.needed || backlog >= largeBacklog
	if h.review == nil && !h.needed {
		return
	}
	if h.review == nil {
		h.most, h.review = maxHeadroomPieces, time.AfterFunc(headroomReview, func() { e.locked(h.renew) })
	}
	h.most = min(h.most, max(e.budget.limit-e.budget.used, 0)/headroomPiece)
	for len(h.pieces) < h.most {
		h.pieces = append(h.pieces, new([headroomPiece]byte))
	}
	h.pieces = slices.Delete(h.pieces, h.most, len(h.pieces))
}

func (h *headroom) renew() {
	if !h.needed {
		h.drop()
		return
	}
	h.most, h.needed = maxHeadroomPieces, false
	h.review.Reset(headroomReview)
}

func (h *headroom) drop() {
	if h.review != nil {
		h.review.Stop()
	}
	*h = headroom{}
}

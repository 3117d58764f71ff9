package consumer

import (
	"slices"
	"time"
	"weak"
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
// Headroom takes only the part of the budget that messages leave unused.
type headroom struct {
	pieces []*[headroomPiece]byte
	made   [maxHeadroomPieces]weak.Pointer[[headroomPiece]byte] // those that gave way may not be collected yet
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
		h.review = time.AfterFunc(headroomReview, func() { e.locked(h.renew) })
	}
	fitting := min(max(e.budget.limit-e.budget.used, 0)/headroomPiece, maxHeadroomPieces)
	for isNew := false; len(h.pieces) < fitting && !isNew; { // clearing many at once would hold up the workers
		made := &h.made[len(h.pieces)]
		piece := made.Value()
		if isNew = piece == nil; isNew {
			piece = new([headroomPiece]byte)
			*made = weak.Make(piece)
		}
		h.pieces = append(h.pieces, piece)
	}
	h.pieces = slices.Delete(h.pieces, min(fitting, len(h.pieces)), len(h.pieces))
}

func (h *headroom) renew() {
	if !h.needed {
		h.drop()
		return
	}
	h.needed = false
	h.review.Reset(headroomReview)
}

func (h *headroom) drop() {
	if h.review != nil {
		h.review.Stop()
	}
	*h = headroom{}
}

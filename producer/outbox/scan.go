package outbox

import (
	"context"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// The relay reads a window of rows in one of two orders. Both show each lane
// from its first row, in one snapshot, and neither remembers a seq, so a row
// that commits late is neither missed nor overtaken.
//
// Oldest first is the cheaper. For as long as lanes that must wait clog that
// window, every other one sweeps through the lanes instead, starting after the
// last lane of the one before. A backlog of any size then costs one window.
const (
	sweepStart = -1 // below every lane

	window = "SELECT seq, lane, size, attempts, CASE WHEN parked = 0 AND due_ms <= {now} THEN 1 ELSE 0 END FROM {table} "
)

const (
	batchesInFlight = 4
	bytesPerBatch   = 8 << 20 // but any one message fits
)

// row is a message in the outbox.
type row struct {
	seq, lane      int64
	size, attempts int
	due            bool

	// Set by load.
	refusals int
	created  int64
	msg      *rocketmq.Message
	err      error // why there is no msg
}

// scan returns the next batch, and whether to look for another at once.
func (s *shift) scan(ctx context.Context) (flights []*flight, more bool, err error) {
	limit := s.config.BatchSize
	if s.busyRows > (batchesInFlight-1)*limit || s.busyBytes > (batchesInFlight-1)*bytesPerBatch {
		return nil, false, nil
	}
	query, args := window+"ORDER BY seq LIMIT ?", []any{limit}
	if s.clogged {
		query, args = window+"WHERE lane > ? ORDER BY lane, seq LIMIT ?", []any{s.cursor, limit}
	}
	rows, err := sqldb.Select(ctx, s.box.db, func(r *row) []any { return []any{&r.seq, &r.lane, &r.size, &r.attempts, &r.due} },
		s.box.table.SQL(query), args...)
	if err != nil {
		return nil, false, err
	}
	chosen, looked := s.choose(rows)
	if flights, err = s.load(ctx, chosen); err != nil {
		return nil, false, err
	}

	more = len(rows) == limit || looked < len(rows)
	swept := s.clogged
	s.clogged = !swept && more && 2*len(chosen) <= looked
	switch {
	case swept && more:
		s.cursor, s.sweepSent = rows[looked-1].lane, s.sweepSent || len(chosen) > 0
	case swept:
		s.cursor, s.sweepSent, more = sweepStart, false, s.sweepSent
	}
	return flights, more || len(chosen) > 0, nil
}

// choose returns the rows that may go now, and how many it looked at before the batch was full.
func (s *shift) choose(rows []row) (chosen []*row, looked int) {
	closed, bytes := map[int64]bool{}, 0
	for i := range rows {
		r := &rows[i]
		if closed[r.lane] || s.busy[r.lane] || !r.due {
			closed[r.lane] = true
			continue
		}
		if bytes += r.size; bytes > bytesPerBatch && len(chosen) > 0 {
			return chosen, i
		}
		chosen = append(chosen, r)
		// A message that has failed goes alone, so that each try does not copy those behind it.
		closed[r.lane] = r.attempts > 0
	}
	return chosen, len(rows)
}

// load reads the rows' messages, and makes a flight for each lane.
func (s *shift) load(ctx context.Context, rows []*row) (flights []*flight, err error) {
	type content struct {
		seq, created, now int64
		refusals          int
		header, body      []byte
	}
	seqs, bySeq := make([]int64, len(rows)), make(map[int64]*row, len(rows))
	for i, r := range rows {
		seqs[i], bySeq[r.seq] = r.seq, r
	}
	for chunk := range slices.Chunk(seqs, sqldb.MaxList) {
		in, args := sqldb.In(chunk)
		contents, err := sqldb.Select(ctx, s.box.db,
			func(c *content) []any { return []any{&c.seq, &c.created, &c.now, &c.refusals, &c.header, &c.body} },
			s.box.table.SQL("SELECT seq, created_ms, {now}, refusals, header, body FROM {table} WHERE seq "+in), args...)
		if err != nil {
			return nil, err
		}
		for _, c := range contents {
			r := bySeq[c.seq]
			r.created, r.refusals = c.created, c.refusals
			if r.msg, r.err = decodeMessage(c.header, c.body); r.err == nil && r.msg.Delay > 0 {
				// The delay runs from Enqueue. Both times are rounded, and it must not end early.
				r.msg.Delay = max(r.msg.Delay-time.Duration(max(c.now-c.created-1, 0))*time.Millisecond, time.Millisecond)
			}
		}
	}

	byLane := map[int64]*flight{}
	for _, r := range rows {
		if r.msg == nil && r.err == nil {
			continue // discarded, or sent by another relay, since the scan
		}
		if byLane[r.lane] == nil {
			byLane[r.lane] = new(flight)
			flights = append(flights, byLane[r.lane])
		}
		byLane[r.lane].rows = append(byLane[r.lane].rows, r)
	}
	return flights, nil
}

package sender

const (
	// largeBatch shows a sender so busy that the garbage of its ids alone keeps the collector running.
	largeBatch  = 64
	maxHeadroom = 8 << 20
)

// makeHeadroom spaces out the garbage collections of a program with a small heap.
// The collector paces itself by the live heap, to which this adds bytes that it need not scan.
func (s *Sender) makeHeadroom(batch int) {
	if s.headroom == nil && batch >= largeBatch && !s.aborted {
		s.headroom = make([]byte, min(s.config.MaxPendingBytes/4, maxHeadroom))
	}
}

// Package wakeup tells a goroutine that it has something to look at.
package wakeup

// Signal is received from by one goroutine. Notifications that pile up count as one.
type Signal chan struct{}

// New returns a Signal that has not been notified.
func New() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

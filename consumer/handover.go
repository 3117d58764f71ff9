package consumer

import (
	"time"
)

const (
	// handOverWait is how long a new owner waits for the old one in concurrent
	// mode. The old one stops waiting for its handlers a little earlier, so that
	// its commit lands first.
	handOverWait  = 5 * time.Second
	handOverDrain = handOverWait - 500*time.Millisecond

	// retryPatience is how long a hand-over goes on retrying what fails.
	retryPatience = 3 * time.Second
)

// releaseLocked stops fetching. Messages up to the highest that has started
// still run, so that one offset says all that was done.
func (o *owner) releaseLocked() {
	o.progress.Notify()
	if o.releasing {
		return
	}
	o.releasing, o.lastToStart = true, -1
	if o.window != nil && o.pushes {
		o.lastToStart = o.window.highestStarted
	}
	o.stopHolding()
	o.scheduleLocked()
}

func (o *owner) drain() {
	defer o.locked(func() { o.lastToStart = -1 })
	patience := time.After(retryPatience)
	cancelled := o.handling.Done()
	var overdue, graceOver <-chan time.Time
	if !o.ordered() {
		overdue = time.After(handOverDrain)
	}
	for !o.drained() {
		select {
		case <-o.progress:
		case <-patience:
			o.locked(func() { o.impatient = true })
		case <-overdue:
			if o.handedOn() {
				return
			}
		case <-cancelled:
			cancelled, graceOver = nil, time.After(cancelGrace)
			o.locked(func() { o.impatient, o.lastToStart = true, -1 })
		case <-graceOver:
			return
		}
	}
}

// handedOn reports whether another member is waiting for the queue. During
// Shutdown none is, until we leave.
func (o *owner) handedOn() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.assigned[o.queue] || o.phase != phaseClosed
}

// drained reports whether waiting longer would spare the next owner nothing, and if so lets nothing more start.
func (o *owner) drained() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	w := o.window
	switch {
	case !o.pushes && o.phase == phaseClosed:
		// The application is the one that shuts down, so it is not working on what it polled.
	case w.count[running] > 0 || o.strays > 0:
		return false
	case o.lock.lost:
	case w.count[sendingBack] > 0 && (!o.impatient || !o.sendBackFailed):
		return false
	case w.wouldRepeat() && (o.canStartLocked() || !o.impatient && (w.count[suspended] > 0 || o.ordered() && o.lock.doubted)):
		return false
	}
	o.lastToStart = -1
	return true
}

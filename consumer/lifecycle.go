package consumer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// Once Shutdown's context has ended, cancelled handlers get cancelGrace to
// return, commits and unlocks run until windUpTime, and leaving takes up to a
// second: 5 s in all.
const (
	cancelGrace = 250 * time.Millisecond
	windUpTime  = 4 * time.Second
)

var errStarted = errors.New("rocketmq: the consumer is already started")

// start leaves nothing behind when it fails, and may then be called again.
func (e *engine) start(ctx context.Context) error {
	ctx, endTurn, err := e.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer endTurn()
	wanted, err := e.beginStart()
	if err != nil {
		return err
	}

	err = e.prepare(ctx, wanted)
	if err == nil {
		err = e.persist(ctx, "joining the group", e.reconcile)
	}
	e.mu.Lock()
	closed := e.phase == phaseClosed
	switch {
	case closed:
		err = rocketmq.ErrClosed
	case err == nil:
		e.phase = phaseRunning
		e.staffLocked()
		e.tasks.Go(e.coordinate)
	}
	e.mu.Unlock()
	if err == nil {
		return nil
	}

	e.disconnect()
	e.locked(func() {
		e.session, e.offsets, e.member = nil, nil, memberState{}
		e.active, e.assigned, e.members, e.standby, e.problem = nil, nil, nil, nil, nil
		if e.phase != phaseClosed {
			e.phase = phaseNew
		}
	})
	return err
}

func (e *engine) beginStart() (subscriptions, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.phase == phaseClosed:
		return nil, rocketmq.ErrClosed
	case e.phase != phaseNew:
		return nil, errStarted
	case len(e.wanted) == 0:
		return nil, &rocketmq.InvalidError{Field: "subscriptions", Reason: "there are none; subscribe before Start"}
	}
	var err error
	e.session, err = session.New(e.client, session.Owner{
		Group:        e.group,
		Serve:        e.serve,
		RouteChanged: func(string) { e.wake.Notify() },
		Joined:       e.joined,
	})
	if err == nil {
		e.phase, e.started = phaseStarting, time.Now()
	}
	return e.wanted, err
}

// finalError marks a failure that repeating the step would not cure.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func isFinal(err error) bool {
	_, marked := errors.AsType[finalError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return marked || untrusted || errors.Is(err, rocketmq.ErrAccessDenied) ||
		errors.Is(err, rocketmq.ErrGroupNotFound) || errors.Is(err, rocketmq.ErrInvalid)
}

// persist repeats a step until it succeeds, fails for good, or ctx ends.
func (e *engine) persist(ctx context.Context, action string, step func(context.Context) error) error {
	pace := backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	var last error
	for {
		err := step(ctx)
		if err == nil || isFinal(err) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		e.session.ReportFailure(action, rocketmq.Queue{}, err)
		if !pace.Wait(ctx) {
			return fmt.Errorf("rocketmq: %s: %w; last failure: %w", action, context.Cause(ctx), last)
		}
	}
}

func (e *engine) shutdown(ctx context.Context) error {
	e.mu.Lock()
	first := e.phase != phaseClosed
	e.phase = phaseClosed
	e.staffLocked()
	e.mu.Unlock()
	if !first {
		select {
		case <-e.shutDown:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer close(e.shutDown)
	defer e.die()
	defer e.cancelHandlers()
	e.stopCoordinating()

	graced, endGrace := context.WithCancel(context.Background())
	defer endGrace()
	stop := context.AfterFunc(ctx, func() {
		e.cancelHandlers()
		backoff.Sleep(e.life, cancelGrace)
		endGrace()
		backoff.Sleep(e.life, windUpTime-cancelGrace)
		e.die()
	})
	select {
	case e.turn <- struct{}{}: // a Start that was under way has cleaned up
	case <-e.life.Done():
	}
	waitFor(e.life, &e.tasks)
	e.sink.close(graced)
	cutShort := !stop()

	e.mu.Lock()
	e.headroom.drop()
	errs, connected := slices.Clone(e.shutdownErrs), e.session != nil
	e.mu.Unlock()
	if connected {
		e.disconnect()
	}
	if cutShort && connected {
		errs = append(errs, ctx.Err())
	}
	return errors.Join(errs...)
}

func (e *engine) disconnect() {
	e.session.Leave(context.Background())
	e.session.Close()
	if e.offsets != nil {
		e.offsets.close()
	}
}

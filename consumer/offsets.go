package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// OffsetStore keeps the offsets of one broadcasting member. An offset is that
// of the next message to consume. Calls never overlap.
type OffsetStore interface {
	// Load is called by Start. A store that is new returns no offsets and no error.
	Load(ctx context.Context) (map[rocketmq.Queue]int64, error)

	// Save replaces everything, or nothing if it fails. It may keep the map.
	Save(ctx context.Context, offsets map[rocketmq.Queue]int64) error
}

// offsetKeeper is where a consumer's offsets live.
type offsetKeeper interface {
	// read takes queues of one broker. A queue without an offset is absent.
	read(ctx context.Context, queues []rocketmq.Queue) (map[rocketmq.Queue]int64, error)
	write(ctx context.Context, q rocketmq.Queue, offset int64) error
	close()
}

func (e *engine) openOffsets(ctx context.Context, subs subscriptions) (offsetKeeper, error) {
	if !e.broadcasting() {
		return brokerOffsets{e.session, e.group}, nil
	}
	local := &localOffsets{store: e.offsetStore, release: func() {}, saving: make(chan struct{}, 1), offsets: map[rocketmq.Queue]int64{}}
	if local.store == nil {
		file, err := e.openOffsetFile(ctx, subs)
		if err != nil {
			return nil, err
		}
		local.store, local.release = file, file.Close
	}
	loaded, err := local.store.Load(ctx)
	if err != nil {
		local.close()
		return nil, fmt.Errorf("rocketmq: loading broadcast offsets: %w", err)
	}
	maps.Copy(local.offsets, loaded)
	return local, nil
}

type brokerOffsets struct {
	session *session.Session
	group   string
}

func (b brokerOffsets) read(ctx context.Context, queues []rocketmq.Queue) (map[rocketmq.Queue]int64, error) {
	return b.session.StoredOffsets(ctx, b.group, queues)
}

// write may be the first that a broker hears of the group, if it was busy or
// away for the check at Start. On RocketMQ 5 a commit does not create the group.
func (b brokerOffsets) write(ctx context.Context, q rocketmq.Queue, offset int64) error {
	err := b.session.Commit(ctx, b.group, q, offset)
	if !errors.Is(err, rocketmq.ErrGroupNotFound) {
		return err
	}
	if err := b.session.CheckGroup(ctx, b.group, q.Broker); err != nil {
		return err
	}
	return b.session.Commit(ctx, b.group, q, offset)
}

func (brokerOffsets) close() {}

// localOffsets puts an OffsetStore behind offsetKeeper. Writes that queue up share one Save.
type localOffsets struct {
	store   OffsetStore
	release func()

	saving chan struct{} // held during a Save; it guards saved
	saved  int

	mu      sync.Mutex
	offsets map[rocketmq.Queue]int64
	written int
}

func (l *localOffsets) read(_ context.Context, queues []rocketmq.Queue) (map[rocketmq.Queue]int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	stored := map[rocketmq.Queue]int64{}
	for _, q := range queues {
		if offset, found := l.offsets[q]; found {
			stored[q] = offset
		}
	}
	return stored, nil
}

func (l *localOffsets) write(ctx context.Context, q rocketmq.Queue, offset int64) error {
	l.mu.Lock()
	l.offsets[q] = offset
	l.written++
	mine := l.written
	l.mu.Unlock()

	select {
	case l.saving <- struct{}{}:
		defer func() { <-l.saving }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if l.saved >= mine {
		return nil
	}
	l.mu.Lock()
	offsets, upTo := maps.Clone(l.offsets), l.written
	l.mu.Unlock()
	if err := l.store.Save(ctx, offsets); err != nil {
		return finalError{fmt.Errorf("rocketmq: saving broadcast offsets: %w", err)}
	}
	l.saved = upTo
	return nil
}

func (l *localOffsets) close() { l.release() }

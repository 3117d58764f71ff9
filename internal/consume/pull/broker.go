package pull

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmqgo/rocketmq-go/internal/consume/sendback"
	"github.com/rocketmqgo/rocketmq-go/internal/wakeup"
)

// Pulls take turns, which keeps a thousand queues from all being answered at once. A turn
// weighs about as many bytes as the answer. Long polls do not count.
const (
	brokerTurns     = maxPullsAhead * usualReplySize
	leastTurnWeight = 32 << 10
)

// brokerState is what a member's queues on one broker share.
type brokerState struct {
	name      string
	pullTurns *semaphore.Weighted
	locker    *locker
	sendBacks *sendback.Broker

	mu        sync.Mutex
	master    string          // its address, as last seen
	masterCtx context.Context // ends when that changes
	endMaster context.CancelFunc
}

func newBrokerState(config *Config, env *Env, name string) *brokerState {
	b := &brokerState{name: name, pullTurns: semaphore.NewWeighted(brokerTurns), sendBacks: sendback.NewBroker(env.Session, config.Group, name)}
	b.locker = &locker{config: config, env: env, broker: b, wake: wakeup.New(), locks: map[*queueLock]bool{}}
	b.master, _ = env.Session.MasterAddr(name)
	b.masterCtx, b.endMaster = context.WithCancel(context.Background())
	return b
}

// setMaster reports whether addr is a new master. One that was gone for a while counts too, as another may have had its place.
func (b *brokerState) setMaster(addr string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	isNew := addr != "" && addr != b.master
	b.master = addr
	if isNew {
		b.endMaster()
		b.masterCtx, b.endMaster = context.WithCancel(context.Background())
	}
	return isNew
}

// untilNewMaster keeps a request to a master that has been replaced from holding up the next one.
func (b *brokerState) untilNewMaster(ctx context.Context) (context.Context, context.CancelFunc) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(b.masterCtx, cancel)
	return ctx, func() { stop(); cancel() }
}

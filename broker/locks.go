package broker

import (
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// lock belongs to a client id and not to a connection. Pulls and commits never check it.
type lock struct {
	owner   string
	renewed time.Time
}

func (b *server) live(l lock) bool { return time.Since(l.renewed) <= b.config.LockMaxLiveTime }

func (b *server) lockQueues(_ *call, request *remote.LockRequest) reply {
	locks := b.locks[request.Group]
	if locks == nil {
		locks = map[remote.MessageQueue]lock{}
		b.locks[request.Group] = locks
	}
	var result remote.LockReply
	for _, queue := range request.Queues {
		if held := locks[queue]; (held.owner == request.ClientID || !b.live(held)) && !slices.Contains(result.Granted, queue) {
			locks[queue] = lock{request.ClientID, time.Now()}
			result.Granted = append(result.Granted, queue)
		}
	}
	return okBody(result)
}

func (b *server) unlockQueues(_ *call, request *remote.LockRequest) reply {
	locks := b.locks[request.Group]
	for _, queue := range request.Queues {
		if locks[queue].owner == request.ClientID {
			delete(locks, queue)
		}
	}
	if len(locks) == 0 {
		delete(b.locks, request.Group)
	}
	return ok(nil)
}

func (b *server) holdsLock(group string) bool {
	for _, l := range b.locks[group] {
		if b.live(l) {
			return true
		}
	}
	return false
}

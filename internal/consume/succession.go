package consume

import (
	"context"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/clientid"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/group"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// succession lets a member that restarts after a crash have its queues back at once.
//
// A crash leaves them locked, and their next owner waits some seconds for a sign of life. One with the
// same ClientID need not: the brokers tell it which member last had that name, and whether that one has
// gone without a word. Ordered members wait all the same. Their locks keep the order, and a member
// that a broker no longer lists may only have lost its connection.
type succession struct {
	session *session.Session
	store   offsets.OnBrokers
	name    string   // empty if the member takes no part
	brokers []string // that begin has told of us
}

func newSuccession(s *session.Session, config *Config) succession {
	member := &config.Member
	if member.Ordered || member.Broadcasting || member.SelfAssigned {
		return succession{}
	}
	return succession{session: s, store: offsets.OnBrokers{Session: s, Group: member.Group}, name: strings.TrimSpace(config.Client.ClientID)}
}

// begin frees the locks of a crashed member with our name, and leaves our id for our own successor.
// It comes before our first lock. A failure costs only the wait.
func (u *succession) begin(ctx context.Context, status group.Status) {
	if u.name == "" || len(status.Members) == 0 {
		return
	}
	// A new group's retry topic is on its topics' brokers by now, though it may have no route yet.
	self, topics := u.session.Config.ClientID, append(status.Active.Topics(), names.Retry(u.store.Group))
	u.brokers = request.BrokersOf(u.session, topics...)
	u.onEachBroker(ctx, func(ctx context.Context, broker string) error {
		serial, err := u.store.LastMember(ctx, broker, u.name)
		last := clientid.New(u.name, serial)
		if serial != 0 && !slices.ContainsFunc(status.Members, func(id string) bool { return clientid.Parse(id).Plain == last }) {
			err = u.unlock(ctx, last, broker, topics)
		}
		if err != nil {
			return err
		}
		return u.store.SetLastMember(ctx, broker, u.name, clientid.Parse(self).Serial)
	})
}

func (u *succession) unlock(ctx context.Context, holder, broker string, topics []string) error {
	var queues []rocketmq.Queue
	for _, topic := range topics {
		if r := u.session.CachedRoute(topic); r != nil {
			queues = append(queues, slices.DeleteFunc(slices.Clone(r.Subscribe), func(q rocketmq.Queue) bool { return r.Leader(q) != broker })...)
		}
	}
	return u.session.UnlockAs(ctx, holder, request.LockGroup(u.store.Group), broker, u.session.Config.RequestTimeout, queues...)
}

// end keeps a member that leaves while its handlers still run from passing for one that has crashed.
func (u *succession) end(ctx context.Context) {
	u.onEachBroker(ctx, func(ctx context.Context, broker string) error { return u.store.SetLastMember(ctx, broker, u.name, 0) })
}

func (u *succession) onEachBroker(ctx context.Context, do func(ctx context.Context, broker string) error) {
	request.EachBroker(ctx, u.brokers, request.StragglerWait, func(ctx context.Context, broker string) (struct{}, error) {
		return struct{}{}, do(ctx, broker)
	})
}

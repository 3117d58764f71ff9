package consume

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/group"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/pull"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/offsetfile"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
)

// instance is the parts of a consumer that live as long as its session: from one Start to its failure, or to Shutdown.
type instance struct {
	config     Config
	pool       *dispatch.Pool
	shutdown   *shutdown
	began      time.Time
	session    *session.Session
	readiness  *session.Readiness
	observers  *dispatch.Observers
	member     *group.Member
	positions  *offsets.Positions
	queues     *pull.Queues
	streams    *pop.Streams
	receiver   *pop.Receiver // if there is no pool
	afterPop   *offsets.AfterPop
	setAside   *offsets.SetAside
	succession succession
	running    sync.WaitGroup

	// For a broadcasting member:
	local  *offsets.Local
	loaded bool
	file   *offsetfile.File
}

func newInstance(c *Consumer) (*instance, error) {
	in := &instance{config: c.config, pool: c.pool, shutdown: c.shutdown, began: time.Now()}
	config := &in.config
	s, err := session.New(config.Client, session.Owner{
		Group: config.Member.Group, Serve: server{in}.serve, RouteChanged: in.routeChanged, Joined: in.joined,
	})
	if err != nil {
		return nil, err
	}
	in.session, in.readiness, in.observers = s, session.NewReadiness(s), NewObservers(s, &config.Member)

	if in.pool != nil {
		in.pool.Observe(in.observers)
	}

	var store offsets.Store = offsets.OnBrokers{Session: s, Group: config.Member.Group}
	if config.Member.Broadcasting {
		in.local = offsets.NewLocal()
		store = in.local
	}
	in.positions = offsets.NewPositions(s, store, config.Start)
	in.setAside = offsets.NewSetAside(s, config.Member.Group, func() { in.member.Wake() }, func() { in.member.SetAside() })
	in.queues = pull.New(config.Pull, pull.Env{
		Session: s, Store: store, Positions: in.positions, SetAside: in.setAside, Scheduler: c.scheduler, Pauses: &c.pauses,
		RunCtx: c.shutdown.runCtx, HandlerCtx: c.shutdown.handlerCtx, RequestCtx: c.shutdown.requestCtx,
	})
	in.streams = pop.New(config.Pop, pop.Env{
		Session: s, Positions: in.positions, Pauses: &c.pauses,
		HandlerCtx: c.shutdown.handlerCtx, GraceCtx: c.shutdown.graceCtx, RequestCtx: c.shutdown.requestCtx,
	})
	if in.pool != nil {
		in.streams.Feed(in.pool)
	} else {
		in.receiver = pop.NewReceiver(in.streams)
	}
	config.Member.Announced, config.Member.Ordered = in.positions.MarkAwaited, config.Pull.Ordered()
	in.member = group.NewMember(s, config.Member, assignee{in.queues, in})
	in.succession = newSuccession(s, config)
	in.afterPop = offsets.NewAfterPop(s, config.Member.Group, in.member.Wake)
	return in, nil
}

// assignee gives what the group assigns to the queues, and to the streams of a member that pops.
type assignee struct {
	*pull.Queues
	consumer *instance
}

func (a assignee) Assign(subs subscription.Set, queues map[rocketmq.Queue]bool, peers subscription.Peers) {
	a.Queues.Assign(subs, queues, peers)
	if member := &a.consumer.config.Member; member.Pops {
		a.consumer.streams.Subscribe(subs)
	} else if !member.Broadcasting && !member.SelfAssigned {
		a.consumer.afterPop.Follow(subs.Topics())
	}
}

func (a assignee) PopRetryTopics() []string { return a.consumer.afterPop.RetryTopics() }

func (a assignee) WithRetries(setAside []rocketmq.Queue, lookAgain bool) []rocketmq.Queue {
	return a.consumer.setAside.Existing(setAside, lookAgain)
}

func (a assignee) UnreadRetries(ctx context.Context, matches func(topic string) bool) []string {
	return a.consumer.setAside.Unread(ctx, matches)
}

// NewObservers returns what watches the messages that a member gets through s.
func NewObservers(s *session.Session, member *group.Config) *dispatch.Observers {
	return &dispatch.Observers{Reporter: s, Log: s.Log, Hooks: s.Config.Hooks, Info: rocketmq.ConsumeInfo{
		Group: member.Group, Namespace: s.Config.Namespace, ClientID: s.Config.ClientID, Broadcasting: member.Broadcasting, Pulled: !member.Pushes,
	}}
}

func (in *instance) routeChanged(topic string) {
	in.queues.RouteChanged()
	in.streams.RouteChanged()
	in.positions.RouteChanged(topic)
	in.member.Wake()
}

func (in *instance) joined(broker string) {
	in.session.Watch(in.config.Member.RetryTopic(), broker)
	in.queues.Reconnected(broker)
	in.setAside.Reconnected(broker)
	in.membersChanged()
}

func (in *instance) membersChanged() {
	in.afterPop.Doubt()
	in.setAside.Doubt()
	in.member.Wake()
}

// change fixes where the group starts on a topic before the group hears of the subscription.
func (in *instance) change(added subscription.Set, edit func(subscription.Set)) group.Change {
	return group.Change{Added: added, Edit: edit, LookAhead: in.positions.CountAhead, Prepare: func(ctx context.Context, newTopics []string, isAway func(string) bool) error {
		if err := in.loadLocalOffsets(ctx, added.Topics()); err != nil {
			return err
		}
		if in.config.Member.Pops {
			reached := slices.DeleteFunc(slices.Clone(newTopics), isAway)
			if err := request.RepeatEach(ctx, in.session, "checking for POP", reached, in.streams.Check); err != nil {
				return err
			}
		}
		return request.RepeatEach(ctx, in.session, "fixing start offsets", newTopics, func(ctx context.Context, topic string) error {
			return in.positions.Fix(ctx, topic, isAway(topic))
		})
	}}
}

func (in *instance) loadLocalOffsets(ctx context.Context, topics []string) (err error) {
	if in.local == nil || in.loaded {
		return nil
	}
	storage := in.config.OffsetStorage
	if storage == nil {
		in.file, err = offsets.OpenFile(ctx, in.session, offsets.FileConfig{
			Path: in.config.OffsetFile, Group: in.config.Member.Group, ClientID: in.config.Client.ClientID, Topics: topics,
		})
		if err != nil {
			return err
		}
		storage = in.file
	}
	in.loaded = true // a failure ends the instance
	return in.local.Load(ctx, storage)
}

func (in *instance) start() {
	in.queues.Start()
	in.streams.Start()
	in.running.Go(func() { in.member.Run(in.shutdown.runCtx) })
}

// leaveEarly lets the other members take the queues that are handed over, while the rest go on draining.
func (in *instance) leaveEarly() {
	in.succession.end(in.shutdown.requestCtx)
	in.session.Leave(context.Background())
}

func (in *instance) close() {
	in.positions.AwaitMarkers(in.shutdown.requestCtx)
	in.session.Leave(context.Background())
	in.session.Close()
	if in.file != nil {
		in.file.Close()
	}
}

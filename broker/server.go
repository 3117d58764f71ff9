package broker

import (
	"maps"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/revive"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// lastVersionWithoutGoAway is the newest client that does not know GO_AWAY.
const lastVersionWithoutGoAway = 475

// server is a broker: a master or a slave.
type server struct {
	*node
	config     Config
	replicas   *replicaGroup
	slaveID    int64 // its broker id while it is a slave
	registered bool

	reviveTopic string

	// What a real broker has on disk.
	*catalog
	users        *userTable
	store        store
	savedOffsets map[groupQueue]int64

	flushHeldAt int64  // the commit-log offset at which a held disk stopped, or -1
	progress    signal // the disk or the slave has caught up

	volatile
}

// volatile is what a broker forgets when its process ends.
type volatile struct {
	bootTime   time.Time
	bootOffset int64 // the log up to here is on disk
	wakeAt     time.Time
	wake       signal

	members      *memberTable
	locks        *lockTable
	offsets      *offsetTable
	sends        *sendService
	delays       *delayService
	transactions *transactionService
	pulls        *pullService
	relay        *relayService
	configs      *configService
	stats        *statsService
	pop          *popService
}

func newServer(c *Cluster, name string, config Config, replicas *replicaGroup, shared *catalog) *server {
	b := &server{
		config:       config,
		replicas:     replicas,
		catalog:      shared,
		store:        store{queues: map[queueKey]*queue{}},
		savedOffsets: map[groupQueue]int64{},
		flushHeldAt:  -1,
		reviveTopic:  revive.Topic(config.ClusterName),
	}
	b.node = &node{cluster: c, name: name, hasVIPPort: true, service: b}
	return b
}

// isSlave is true of both nodes while an election runs.
func (b *server) isSlave() bool { return b != b.replicas.master || b.replicas.electing() }

func (b *server) id() int64 {
	if b.isSlave() {
		return b.slaveID
	}
	return remote.MasterID
}

// timestamp returns what the broker's own clock shows at t, in milliseconds.
func (b *server) timestamp(t time.Time) int64 { return t.Add(b.config.ClockOffset).UnixMilli() }

// timeOf returns the moment at which the broker's own clock shows a timestamp.
func (b *server) timeOf(timestamp int64) time.Time {
	return time.UnixMilli(timestamp).Add(-b.config.ClockOffset)
}

func (b *server) started() {
	if b.users == nil {
		b.users = newUserTable(b)
	}
	b.resetVolatile()
	b.configs.createOwnTopics()
	b.replicas.joined(b)
	p := b.process
	b.cluster.goroutines.Go(func() { b.runTimers(p) })
}

func (b *server) halted(how ending) {
	switch how {
	case stopped:
		b.offsets.persistOffsets()
	case crashed:
		b.replicas.crashed(b)
	case killed:
	}
	b.flushHeldAt = -1
	b.resetVolatile()
	b.replicas.left(b)
}

func (b *server) disconnected(c *client) { b.members.leaveAll(c.is) }

func (b *server) resetVolatile() {
	b.volatile = volatile{
		bootTime:     time.Now(),
		bootOffset:   b.store.end,
		members:      &memberTable{server: b, consumers: map[string]*consumerGroup{}, producers: map[string]members{}},
		locks:        &lockTable{server: b, held: map[string]map[remote.MessageQueue]lock{}},
		offsets:      &offsetTable{server: b, committed: maps.Clone(b.savedOffsets), pullOffsets: map[groupQueue]int64{}, resets: map[groupQueue]int64{}},
		sends:        &sendService{server: b},
		delays:       &delayService{server: b},
		transactions: &transactionService{server: b, lastCheck: time.Now()},
		pulls:        &pullService{server: b, pulledTopics: map[groupTopic]time.Time{}},
		relay:        &relayService{server: b},
		configs:      &configService{server: b},
		stats:        &statsService{server: b, meters: map[meterKey]*meter{}},
		pop:          newPopService(b),
	}
	b.store.arrived = b.pop.arrived
}

// runTimers does the work that is due and sleeps until more is, so an
// idle broker costs nothing however fast a fake clock runs. It takes the lock.
func (b *server) runTimers(p *process) {
	for p.awaitThaw() {
		b.cluster.mu.Lock()
		if b.process != p {
			b.cluster.mu.Unlock()
			return
		}
		now := time.Now()
		b.wakeAt = now.Add(forever / 2)
		if b.replicas.electing() && b.due(b.replicas.electionEnds, now) {
			b.replicas.elect()
		}
		if !b.isSlave() {
			b.pop.leases.storeDue(now)
			b.delays.deliverDue(now) // first, as after a freeze the reviver must see the acks that are overdue
			b.pop.reviver.reviveDue(now)
			b.transactions.checkTransactions(now)
		}
		b.members.expireMembers(now)
		b.offsets.saveOffsetsIfDue(now)
		b.applyRetention(now)
		woken, sleep := b.wake.wait(), time.Until(b.wakeAt)
		b.cluster.mu.Unlock()
		await(p.ctx, woken, sleep)
	}
}

// wakeBy has runTimers run no later than at.
func (b *server) wakeBy(at time.Time) {
	if at.Before(b.wakeAt) {
		b.wakeAt = at
		b.wake.fire()
	}
}

// due reports whether at has come, and if not has runTimers run when it does.
func (b *server) due(at, now time.Time) bool {
	if at.After(now) {
		b.wakeBy(at)
		return false
	}
	return true
}

func (b *server) handle(c *call) reply {
	if b.process.goingAway && c.Version > lastVersionWithoutGoAway {
		return fail(remote.GoAway, "please go away")
	}
	if refusal := authorize(b, c); refusal != nil {
		return refusal
	}
	handler := handlers[c.Code]
	if handler == nil && b.v5() {
		handler = handlersSinceV5[c.Code]
	}
	if handler == nil {
		if aboutUsers := b.users.handler(c.Code); aboutUsers != nil {
			return aboutUsers(b.users, c)
		}
	}
	if handler == nil || c.client.vip && (c.Code == remote.PullMessage || c.Code == remote.LitePullMessage) {
		return notSupported(c.Code)
	}
	if b.isSlave() && !b.v5() && slices.Contains(catalogChanges, c.Code) {
		return fail(remote.SystemError, "Can't modify topic or subscription group from slave broker, please execute it from master broker.")
	}
	if len(b.mappings) > 0 && queueIDFields[c.Code] != "" {
		if mapping, static := b.mappings[c.Topic()]; static {
			return mapping.serve(c, func(c *call) reply { return handler(b, c) })
		}
	}
	return handler(b, c)
}

// invalidParameter is a refusal for which 4.9.7 has no code of its own.
func (b *server) invalidParameter(format string, args ...any) reply {
	return fail(byVersion(b.config.Version, remote.InvalidParameter, remote.SystemError), format, args...)
}

func (b *server) register() {
	if b.registered = !b.process.goingAway; b.registered {
		for _, s := range b.cluster.nameServers {
			s.addBroker(b)
		}
	}
}

func (b *server) unregister() {
	b.registered = false
	for _, s := range b.cluster.nameServers {
		s.removeBroker(b)
	}
}

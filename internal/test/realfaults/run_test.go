package realfaults

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/test/realcluster"
	"github.com/rocketmqgo/rocketmq-go/internal/test/simulation/history"
)

// patience bounds each wait. It is longer than any promise of recovery.
const patience = 4 * time.Minute

var errImpatient = errors.New("gave up")

// run is one cluster, its clients and their history.
type run struct {
	t               *testing.T
	scale           scale
	dir, executable string
	began           time.Time
	ctx             context.Context
	abort           context.CancelCauseFunc
	*journal

	cluster              *realcluster.Cluster
	admin                *admin.Admin
	masters              []string
	replicated           bool
	groups               []string // that are owed every message
	producers, consumers []*post

	whole    sync.Mutex             // held through an outage, and by whoever needs there to be none
	lull     atomic.Bool            // the producers are held back
	offSlave [len(honestGroups)]int // messages that came from the slave while its master was dead

	failovers []failover

	mu      sync.Mutex
	logs    *history.Merger
	polled  time.Time
	ledger  *ledger
	strikes []strike
}

func startRun(t *testing.T, s scale, config realcluster.Config) *run {
	groups := honestGroups[:]
	// RocketMQ 4 has no POP, and a slave serves none.
	if strings.HasPrefix(config.Version, "4.") || slices.ContainsFunc(config.Brokers, func(b realcluster.Broker) bool { return b.Role == realcluster.Slave }) {
		groups = groups[:len(groups)-1]
	}
	r := &run{
		t: t, scale: s, dir: t.ArtifactDir(), began: time.Now(), producers: producerPosts(), consumers: consumerPosts(groups),
		groups: groups, logs: history.NewMerger(20 * s.messages), ledger: newLedger(groups),
	}
	r.ctx, r.abort = context.WithCancelCause(t.Context())
	var err error
	r.executable, err = os.Executable()
	r.check(err)
	log, err := r.newLog("run")
	r.check(err)
	r.journal, err = openJournal(log, "")
	r.check(err)
	t.Cleanup(func() { r.file.Close() })

	config.Properties = map[string]string{
		"messageDelayLevel":        strings.TrimSpace(strings.Repeat("1s ", 18)),
		"transactionCheckInterval": "1000",
		"transactionTimeOut":       "1000",
		"transactionCheckMax":      "900", // the stock 15 min, at that interval
		// The stock 3 s would have every transaction checked, and so published twice.
		"transactionOpBatchInterval": "200",
		// A broker that is only short of CPU should not answer "busy".
		"waitTimeMillsInSendQueue":    "10000",
		"osPageCacheBusyTimeOutMills": "10000",
	}
	for _, b := range config.Brokers {
		if b.Role == realcluster.Slave {
			r.replicated, config.Properties["slaveReadEnable"] = true, "true"
		} else {
			r.masters = append(r.masters, b.Name)
		}
	}
	if config.Election != 0 {
		config.Properties["transactionTimeOut"] = "3600000" // until beginChecks
		r.masters = []string{realcluster.GroupName}
		r.producers = append(r.producers, &post{name: noRetriesProducer, role: noRetriesProducer})
	}
	r.startCluster(config, queueCount/len(r.masters))

	r.staff(r.consumers)
	r.announceTopics()
	r.staff(r.producers)
	r.logf("the clients run")
	return r
}

func (r *run) startCluster(config realcluster.Config, queuesPerBroker int) {
	var err error
	r.cluster, err = realcluster.Start(r.ctx, config)
	r.check(err)
	r.t.Cleanup(func() { r.check(r.cluster.Close()) })
	client := r.cluster.ClientConfig()
	client.RequestTimeout, client.Logger = time.Minute, slog.New(slog.DiscardHandler)
	r.admin, err = admin.New(admin.Config{ClientConfig: client})
	r.check(err)
	r.t.Cleanup(r.admin.Close)
	_, err = r.admin.CreateTopic(r.ctx, admin.TopicSpec{Name: topic, Queues: queuesPerBroker})
	r.check(err)
	r.logf("the cluster runs")
}

// announceTopics makes up for RocketMQ 4, which can fail to announce retry topics that it creates at one moment.
func (r *run) announceTopics() {
	for _, node := range r.masters {
		if r.cluster.Addr(node) == "" { // the name of a replica group
			node = groupRun{r, r.cluster.ReplicaGroup()}.awaitMasterOtherThan("")
		}
		r.check(r.cluster.Register(r.ctx, node))
	}
}

func (r *run) staff(posts []*post) {
	for _, p := range posts {
		r.check(r.fill(p))
	}
	for _, p := range posts {
		r.check(r.awaitReady(r.ctx, p))
	}
}

// finish follows the storm: it lets the clients recover, finish their work and shut down.
func (r *run) finish() {
	healed := r.record(history.Event{Kind: history.Healed})
	r.logf("healed")
	for _, p := range r.producers {
		r.check(r.await(r.ctx, p.id+" to send again", func(l *ledger) bool { return l.saw(history.Acked, p.id, healed.Add(r.scale.calm)) }))
	}
	for acked := 0; acked < r.scale.messages; {
		before := acked
		r.check(r.await(r.ctx, "more acknowledgements", func(l *ledger) bool { acked = l.counts[history.Acked]; return acked > before }))
		backoff.Sleep(r.ctx, tick)
	}
	for _, p := range r.producers {
		r.check(p.order(orderStop))
	}
	for _, p := range r.producers {
		r.check(r.await(r.ctx, p.id+" to get its results", func(l *ledger) bool { return l.saw(idle, p.id, healed) }))
	}
	r.logf("the producers are idle")

	var lags []history.Event
	err := r.retry(r.ctx, "the groups to finish", func() (done bool, err error) {
		if !r.sees(func(l *ledger) bool {
			return l.allDone() || r.scale.quiet > 0 && !l.saw(history.Handled, "", time.Now().Add(-r.scale.quiet))
		}) {
			return false, nil
		}
		if lags, err = r.lags(); errors.Is(err, admin.ErrPartial) { // its first look after a change of master can lose a connection
			return false, nil
		}
		return len(lags) == 0, err
	})
	if errors.Is(err, errImpatient) { // the checker will say what is missing
		r.t.Error(err)
		lags, err = r.lags()
	}
	r.check(err)
	for _, lag := range lags {
		r.record(lag)
	}
	r.logf("the groups have finished")
	r.check(r.dismiss(r.ctx, slices.Concat(r.producers, r.consumers)...))
}

func (r *run) lags() (lags []history.Event, err error) {
	for _, spec := range r.groupSpecs() {
		group, err := r.admin.Group(r.ctx, spec.Name)
		if err != nil {
			return nil, err
		}
		for _, q := range group.Queues {
			if q.Lag > 0 {
				lags = append(lags, history.Event{Kind: history.Lagging, Group: spec.Name, Queue: q.Queue, Offset: q.ConsumerOffset, Note: fmt.Sprint("of ", q.BrokerOffset)})
			}
		}
	}
	return lags, nil
}

// newLog creates an empty log, which the run follows from now on.
func (r *run) newLog(name string) (string, error) {
	file, err := os.Create(filepath.Join(r.dir, name+".tsv"))
	if err != nil {
		return "", err
	}
	r.t.Cleanup(func() { file.Close() })
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logs.Add(file)
	return file.Name(), nil
}

// sees brings the ledger up to date, and asks it.
func (r *run) sees(condition func(*ledger) bool) bool {
	asked := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.polled.After(asked) {
		return condition(r.ledger)
	}
	r.polled = time.Now()
	events, err := r.logs.Poll()
	if err != nil {
		r.abort(err)
	}
	for i := range events {
		r.ledger.enter(&events[i])
	}
	return condition(r.ledger)
}

func (r *run) catchUp() { r.sees(func(*ledger) bool { return true }) }

func (r *run) await(ctx context.Context, what string, condition func(*ledger) bool) error {
	return r.retry(ctx, what, func() (bool, error) { return r.sees(condition), nil })
}

func (r *run) retry(ctx context.Context, what string, try func() (done bool, err error)) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if done, err := try(); done || err != nil {
			return err
		}
		// At random, or the tries could keep step with a producer's ticks.
		if !backoff.Sleep(ctx, 50*time.Millisecond+rand.N(100*time.Millisecond)) {
			return context.Cause(ctx)
		}
	}
	return fmt.Errorf("%w after %v of waiting for %s", errImpatient, patience, what)
}

func (r *run) count(s strike, who string) {
	r.logf("%s %s, with a backlog of %d", who, s.fate, s.backlog)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.strikes = append(r.strikes, s)
}

func (r *run) logf(format string, args ...any) {
	r.t.Helper()
	r.t.Logf("%5.1f s  %s", time.Since(r.began).Seconds(), fmt.Sprintf(format, args...))
}

func (r *run) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

package realfaults

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/test/realcluster"
	"github.com/rocketmqgo/rocketmq-go/internal/test/simulation/history"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

var long = flag.Bool("long", false, "run for minutes, through longer faults that overlap")

func TestMain(m *testing.M) {
	if job := os.Getenv(jobEnv); job != "" {
		work(job)
		return
	}
	m.Run()
}

// scale is the size of a run. The workers get the exported fields.
type scale struct {
	Rate      int           // messages a second, for each of the two async producers
	Tick      time.Duration // between the sends of each other producer, and between the bursts of those two
	Lag       time.Duration // how far the groups stay behind
	RoutePoll time.Duration
	From      consumer.StartPosition

	messages    int           // the least that are acknowledged
	backlog     int           // the least that each group is owed when a fault begins
	pause       time.Duration // about the time between a client's faults
	overlap     bool          // clients suffer during the servers' faults, and not before them
	quietBoots  bool          // producers wait while a killed server starts again, which leaves it the CPU
	secondFates []fate        // of a group's second member
	calm        time.Duration // how long the producers go on after the faults
	sendsResume time.Duration
	quiet       time.Duration // if set, a run that lacks messages ends when none has been handled for this long
}

var (
	// A broker saves no offsets in its first 10 s, which only FromFirstOffset is sure to survive.
	shortRun = scale{
		Rate: 250, Tick: tick, Lag: 2 * time.Second, RoutePoll: 3 * time.Second, From: consumer.FromFirstOffset,
		messages: 5000, backlog: 100, pause: 2 * time.Second, quietBoots: true, secondFates: []fate{frozen}, sendsResume: time.Minute,
	}
	longRun = scale{
		Rate: 1250, Tick: tick, Lag: 12 * time.Second,
		messages: 350_000, backlog: 10_000, pause: 20 * time.Second, overlap: true, secondFates: []fate{oversleeps, killed},
		calm: 25 * time.Second, sendsResume: 15 * time.Second, quiet: 90 * time.Second,
	}
)

func realVersion(t *testing.T) string {
	version := os.Getenv(testcluster.VersionEnv)
	if version == "" {
		t.Skip("needs " + testcluster.VersionEnv)
	}
	return version
}

func TestPromisesHoldOnTwoMasters(t *testing.T) {
	config := realcluster.Config{
		Version: realVersion(t),
		Brokers: []realcluster.Broker{{Name: "broker-a", SyncFlush: true}, {Name: "broker-b", SyncFlush: true}},
	}
	size, outages := shortRun, []outage{
		freeze(time.Second, "namesrv"), freeze(4*time.Second, "broker-a"), kill(0, "namesrv", "broker-b"),
	}
	if *long {
		config.NameServers = 2
		size, outages = longRun, []outage{
			kill(5*time.Second, "namesrv"),
			freeze(8*time.Second, "namesrv-2"),
			kill(time.Second, "broker-a"),
			freeze(35*time.Second, "broker-b"), // longer than a member trusts a lock
			kill(time.Second, "namesrv", "namesrv-2", "broker-b"),
			freeze(12*time.Second, "broker-a", "broker-b"), // longer than a send may take
			kill(time.Second, "broker-a", "broker-b"),
		}
	}
	r := startRun(t, size, config)
	r.check(r.storm(outages))
	r.finish()
	r.judgeStorm(config.Version + ", two masters")
}

func TestPromisesHoldOnAMasterAndItsSlave(t *testing.T) {
	config := realcluster.Config{
		Version: realVersion(t), NameServers: 2,
		Brokers: []realcluster.Broker{{Name: "broker-a", Role: realcluster.SyncMaster, SyncFlush: true}, {Name: "broker-a", Role: realcluster.Slave}},
	}
	if !*long {
		t.Skip("needs -long")
	}
	r := startRun(t, longRun, config)
	r.awaitCopy(slave)
	r.check(r.storm([]outage{
		kill(15*time.Second, "broker-a"),
		freeze(8*time.Second, slave),
		kill(5*time.Second, "namesrv"),
		freeze(12*time.Second, "broker-a"),
		kill(time.Second, slave),
		freeze(8*time.Second, "namesrv-2"),
	}))
	r.finish()
	r.judgeStorm(config.Version + ", master and slave")
}

// awaitCopy waits until a replica has copied the topic and the groups' offsets, which it does only every few seconds.
func (r *run) awaitCopy(replica string) {
	r.check(r.await(r.ctx, "replication", func(l *ledger) bool { return l.counts[history.Acked] > 0 }))
	for _, group := range r.groups {
		r.check(r.retry(r.ctx, replica+" to learn of group "+group, func() (bool, error) {
			reply, err := r.cluster.Call(r.ctx, replica, remote.Command{
				Code: remote.QueryConsumerOffset, Header: remote.QueryOffsetHeader{Group: group, Topic: topic},
			})
			return reply.Code == remote.Success && reply.Fields.Get("offset") != "0", err
		}))
	}
}

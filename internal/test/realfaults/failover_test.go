package realfaults

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/test/realcluster"
	"github.com/rocketmqgo/rocketmq-go/internal/test/simulation/history"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// groupFault is a fault of a replica group.
type groupFault string

const (
	masterKilled      groupFault = "kill"
	masterFrozen      groupFault = "freeze"
	switchOver        groupFault = "switch"
	switchThenKillOld groupFault = "switch-kill-old" // as soon as the route shows the new master
	switchThenKillNew groupFault = "switch-kill-new" // before the old one can have caught up with it
	followersFrozen   groupFault = "freeze-followers"
)

var (
	everyMasterFault = []groupFault{switchOver, masterKilled, masterFrozen, switchThenKillOld, switchThenKillNew}
	everyGroupFault  = append([]groupFault{followersFrozen}, everyMasterFault...)
)

var chosenFaults []groupFault

func init() {
	flag.Func("faults", fmt.Sprint("a replica group's faults, separated by commas: any of ", everyGroupFault), func(list string) error {
		for _, name := range strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || r == ' ' }) {
			if !slices.Contains(everyGroupFault, groupFault(name)) {
				return fmt.Errorf("%q is none of %v", name, everyGroupFault)
			}
			chosenFaults = append(chosenFaults, groupFault(name))
		}
		return nil
	})
}

// failover is a fault that struck.
type failover struct {
	fault groupFault
	began time.Time
	// mended is when the name server showed a new master, or the old one had its followers again.
	mended time.Time
	// bareSend is how long after that a send without any client was stored. It tells a slow master from a slow client:
	// the route can show one that still refuses sends, or that takes seconds over its first.
	bareSend time.Duration
}

// firstKeyedProducer stands for all clients where it matters when they poll the route. They start together.
const firstKeyedProducer = keyedProducer + ".1"

// failoverRun keeps the load light and the clients' settings at their defaults: it measures how soon they resume.
var failoverRun = scale{Rate: 50, Tick: 40 * time.Millisecond, calm: 2 * time.Second, sendsResume: resumeWithin, quiet: 30 * time.Second}

func controllerVersion(t *testing.T) string {
	version := realVersion(t)
	if strings.HasPrefix(version, "4.") {
		t.Skip("RocketMQ 4 has no controller")
	}
	return version
}

func TestPromisesHoldOnAControllerPair(t *testing.T) {
	version := controllerVersion(t)
	faults := []groupFault{switchOver, masterFrozen}
	if *long {
		faults = slices.Repeat(everyMasterFault, 2)
	}
	runFailovers(t, "controller pair", realcluster.Config{Version: version, Election: realcluster.Controller}, faults)
}

func TestPromisesHoldOnADLedgerTrio(t *testing.T) {
	version := realVersion(t)
	if !*long && chosenFaults == nil {
		t.Skip("needs -long or -faults")
	}
	runFailovers(t, "DLedger trio", realcluster.Config{Version: version, Election: realcluster.DLedger}, everyGroupFault)
}

// ranIsolated runs the test again in a network namespace of its own, if the cluster needs that.
func ranIsolated(t *testing.T, config realcluster.Config) bool {
	if !config.NeedsIsolation() {
		return false
	}
	if code, err := realcluster.RunIsolated(t.Context(), config, "-test.run=^"+t.Name()+"$"); code != 0 || err != nil {
		t.Fatalf("in its own network namespace the test ended with %d, %v", code, err)
	}
	return true
}

func runFailovers(t *testing.T, title string, config realcluster.Config, faults []groupFault) {
	if ranIsolated(t, config) {
		return
	}
	r := startRun(t, failoverRun, config)
	g := groupRun{r, r.cluster.ReplicaGroup()}
	for _, member := range g.group.Members() {
		r.awaitCopy(member)
	}
	if chosenFaults != nil {
		faults = chosenFaults
	}
	for i, fault := range faults {
		if fault == followersFrozen {
			g.provokeLateQuorum()
		} else if repair := g.take(fault); fault == masterFrozen || i < len(faults)-1 { // the end need not wait for a restart
			repair()
		}
	}
	g.awaitClients()
	g.beginChecks()
	r.finish()
	title = config.Version + ", " + title
	r.judge(title)
	r.judgeFailovers(title)
}

// groupRun is a run on a replica group.
type groupRun struct {
	*run
	group realcluster.ReplicaGroup
}

// awaitWhole waits until any running member could take over, and every client is at work.
func (g groupRun) awaitWhole() {
	// On a busy machine a replica never reaches the end of a log that keeps growing.
	g.lull.Store(true)
	g.check(g.group.AwaitInSync(g.ctx))
	g.awaitClients()
}

func (g groupRun) awaitClients() {
	g.lull.Store(false)
	since := time.Now()
	for _, p := range g.producers {
		g.check(g.await(g.ctx, p.id+" to send", func(l *ledger) bool { return l.saw(history.Acked, p.id, since) }))
	}
	for _, group := range g.groups {
		for _, q := range queuesOf(realcluster.GroupName) {
			what := reading(group, q)
			g.check(g.await(g.ctx, what+" to get a message", func(l *ledger) bool { return l.saw(history.Started, what, since) }))
		}
	}
}

// beginChecks has the last master check the transactions that all of them have left undecided. It comes after
// the faults, because a master that is demoted while a check is due spins for a minute before it follows the new one.
func (g groupRun) beginChecks() {
	reply, err := g.cluster.Call(g.ctx, g.awaitMasterOtherThan(""), remote.Command{Code: remote.UpdateBrokerConfig, Body: []byte("transactionTimeOut=1000")})
	if g.check(err); reply.Code != remote.Success {
		g.t.Fatalf("the master keeps its transactionTimeOut: %s", reply.Remark)
	}
}

// take inflicts a fault and leaves the clients their time. What it returns brings the old master back.
//
// Clients ask for a replica group's route every second. The first fault strikes
// just after they have, which is the worst moment, and each next one at another point of that second.
func (g groupRun) take(fault groupFault) (repair func()) {
	g.awaitWhole()
	now := time.Now()
	g.check(g.await(g.ctx, "a route poll", func(l *ledger) bool { return l.saw(askedForRoute, firstKeyedProducer, now) }))
	backoff.Sleep(g.ctx, time.Duration(len(g.failovers))*370*time.Millisecond%time.Second)
	repair = g.strike(fault)
	backoff.Sleep(g.ctx, resumeWithin+time.Second)
	return repair
}

// provokeLateQuorum freezes the followers until the leader has reported an error for a send that has no retries,
// and that it stores all the same. That can take a few tries: it reports none for a send that waits behind a batch.
func (g groupRun) provokeLateQuorum() {
	since := time.Now()
	for range 6 {
		g.take(followersFrozen)
		if g.sees(func(l *ledger) bool { return l.saw(brokerError, noRetriesProducer+".1", since) }) {
			return
		}
	}
	g.t.Error("the leader never reported that it lacked a quorum")
}

// strike returns when the group has a working master again.
func (g groupRun) strike(fault groupFault) (repair func()) {
	old := g.awaitMasterOtherThan("")
	followers := slices.DeleteFunc(g.group.Members(), func(member string) bool { return member == old })
	g.logf("%s; the master is %s", fault, old)
	f := failover{fault: fault, began: g.record(history.Event{Kind: history.Fault, Note: fmt.Sprint(fault, " of ", old)})}
	repair = func() {}
	switch fault {
	case masterKilled:
		repair = g.kill(old)
	case masterFrozen:
		g.check(g.cluster.Freeze(old))
		repair = func() { g.check(g.cluster.Thaw(g.ctx, old)) }
	case switchOver:
		g.switchOver(old, followers[0])
	case switchThenKillOld:
		g.switchOver(old, followers[0])
		repair = g.kill(old)
	case switchThenKillNew:
		repair, old = g.killNewMaster(g.switchOver(old, followers[0])), ""
	case followersFrozen:
		g.freezeAWhile(followers)
		old = "" // it may stay
	}
	master := g.awaitMasterOtherThan(old)
	f.mended = g.noteMaster(master)
	g.sendBare(master)
	f.bareSend = time.Since(f.mended)
	g.failovers = append(g.failovers, f)
	return repair
}

func (g groupRun) noteMaster(master string) time.Time {
	g.logf("the master is %s", master)
	return g.record(history.Event{Kind: history.LocksLost, Queue: queuesOf(realcluster.GroupName)[0], Note: "the master is " + master})
}

func (g groupRun) kill(member string) (restart func()) {
	g.check(g.cluster.Kill(member))
	return func() {
		g.lull.Store(true) // which leaves it the CPU, until the group is whole
		g.check(g.cluster.Restart(g.ctx, member))
	}
}

func (g groupRun) freezeAWhile(members []string) {
	for _, member := range members {
		g.check(g.cluster.Freeze(member))
	}
	backoff.Sleep(g.ctx, 4*time.Second) // a leader waits 2.5 s for its followers
	for _, member := range members {
		g.check(g.cluster.Thaw(g.ctx, member))
	}
}

// switchOver returns the new master as soon as the route shows it.
func (g groupRun) switchOver(from, to string) string {
	// DLedger answers only when the new leader is ready, which may be after the route shows it.
	// It also reports a failure if that takes long, so the route alone tells whether the switch was made.
	asked := make(chan error, 1)
	waiting, switched := context.WithCancel(g.ctx)
	defer switched()
	go func() {
		err := g.group.SwitchOver(g.ctx, from, to)
		// A member that has just come back may be refused because it has not caught up yet.
		for tries := 0; err != nil && tries < 5 && backoff.Sleep(waiting, 10*time.Second); tries++ {
			err = g.group.SwitchOver(g.ctx, from, to)
		}
		asked <- err
	}()
	g.t.Cleanup(func() {
		if err := <-asked; err != nil {
			g.t.Logf("the switch from %s to %s: %v", from, to, err)
		}
	})
	return g.awaitMasterOtherThan(from)
}

// killNewMaster lets the clients store some messages on a master, and returns when it has left the route.
func (g groupRun) killNewMaster(master string) (restart func()) {
	since := g.noteMaster(master)
	g.check(g.await(g.ctx, master+" to acknowledge a send", func(l *ledger) bool { return l.saw(history.Acked, realcluster.GroupName, since) }))
	restart = g.kill(master)
	g.check(g.retry(g.ctx, master+" to leave the route", func() (bool, error) {
		shown, err := g.group.Master(g.ctx)
		return shown != master, err
	}))
	if len(g.group.Members()) > 2 {
		return restart
	}
	// A controller elects no member that is out of sync, so the pair usually waits for this one.
	restarted := make(chan error, 1)
	go func() { restarted <- g.cluster.Restart(g.ctx, master) }()
	wait := sync.OnceFunc(func() { g.check(<-restarted) })
	g.t.Cleanup(wait)
	return wait
}

const electionPatience = 90 * time.Second

// awaitMasterOtherThan asks the name server often, since the clients' time counts from its answer.
func (g groupRun) awaitMasterOtherThan(old string) string {
	for deadline := time.Now().Add(electionPatience); time.Now().Before(deadline); time.Sleep(25 * time.Millisecond) {
		master, err := g.group.Master(g.ctx)
		if g.check(err); master != "" && master != old {
			return master
		}
	}
	g.t.Fatalf("the name server shows no master other than %q", old)
	return ""
}

func (g groupRun) sendBare(master string) {
	g.check(g.retry(g.ctx, master+" to store a message", func() (bool, error) {
		reply, err := g.cluster.Call(g.ctx, master, remote.Command{Code: remote.SendMessageV2, Body: []byte("probe"), Header: remote.SendHeader{
			ProducerGroup: "probe", Topic: realcluster.GroupName, DefaultTopic: "TBW102", // each broker has a topic of its own name
		}})
		return reply.Code == remote.Success, err
	}))
}

package realfaults

import (
	"bytes"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/test/realcluster"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	switchOvers = 15
	busySenders = 16
)

// A 5.5.1 master stops counting a slave as in sync the moment that their connection closes, which the slave does as it
// takes over. With allAckInSyncStateSet the master then acknowledges the sends that were waiting for that slave.
func TestSwitchOversLoseOnlyWhatTheOldMasterKeptToItself(t *testing.T) {
	if tally, ran := runSwitchOvers(t, "allAckInSyncStateSet=true", nil); ran && tally.failed > 0 {
		t.Errorf("planned switch-overs failed %d sends", tally.failed)
	}
}

// Then the new master acknowledges nothing until the old one follows it, so sends may fail. One gap remains: a broker that
// becomes a slave after it has admitted a send stores it without waiting for a copy. Each sender has at most one such send.
func TestSwitchOversLoseOnlySendsUnderWayIfEachNeedsTwoCopies(t *testing.T) {
	properties := map[string]string{"allAckInSyncStateSet": "false", "inSyncReplicas": "2"}
	if tally, ran := runSwitchOvers(t, "inSyncReplicas=2", properties); ran && tally.mostLost > busySenders {
		t.Errorf("one switch-over lost %d messages of %d senders", tally.mostLost, busySenders)
	}
}

type switchTally struct{ acked, failed, lost, mostLost, lossySwitches int }

// runSwitchOvers switches a controller pair back and forth while sends are always under way, and reads both commit logs each time.
func runSwitchOvers(t *testing.T, title string, properties map[string]string) (tally switchTally, ran bool) {
	config := realcluster.Config{Version: controllerVersion(t), Election: realcluster.Controller, Properties: properties}
	if !*long {
		t.Skip("needs -long")
	}
	if ranIsolated(t, config) {
		return tally, false
	}
	r := &run{t: t, ctx: t.Context(), began: time.Now()}
	r.startCluster(config, queueCount)
	g := groupRun{r, r.cluster.ReplicaGroup()}
	members := g.group.Members()
	for _, member := range members {
		g.awaitTopic(member)
	}
	client := r.cluster.ClientConfig()
	client.Logger = slog.New(slog.DiscardHandler)
	p, err := producer.New(producer.Config{ClientConfig: client})
	r.check(err)
	defer func() { r.check(p.Shutdown(r.ctx)) }()

	kept := map[string]bool{}
	for round := range switchOvers {
		r.check(g.group.AwaitInSync(r.ctx))
		old, next := members[round%2], members[1-round%2]
		stop := g.keepSending(p, fmt.Sprint("round.", round))
		asked := time.Now()
		g.switchOver(old, next)
		inOld := g.readLog(old) // before it copies the new master's over it
		acked, failed := stop()

		inNew, lost := g.readLog(next), 0
		for id, at := range acked {
			if inNew[id] {
				kept[id] = true
				continue
			}
			if lost++; !inOld[id] || at.Before(asked) {
				t.Errorf("%s is lost, and was acknowledged %v after the switch was asked for; in the old master's log: %t", id, at.Sub(asked), inOld[id])
			}
		}
		r.logf("%s to %s: %d acknowledged, %d lost, %d failed", old, next, len(acked), lost, failed)
		tally = switchTally{tally.acked + len(acked), tally.failed + failed, tally.lost + lost, max(tally.mostLost, lost), tally.lossySwitches + min(lost, 1)}
	}
	for m, err := range r.admin.Browse(r.ctx, topic, admin.Span{}) {
		r.check(err)
		delete(kept, m.ID)
	}
	if len(kept) > 0 {
		t.Errorf("a new master's commit log had these, and no queue has them now: %v", kept)
	}
	figures.Printf("Switch-overs:\n| `%s` | %d | %d | %d, in %d of %d switches |\n", title, tally.acked, tally.failed, tally.lost, tally.lossySwitches, switchOvers)
	return tally, true
}

// awaitTopic waits until a replica has copied the topic's settings, which it does only every few seconds.
func (g groupRun) awaitTopic(member string) {
	g.check(g.retry(g.ctx, member+" to learn of the topic", func() (bool, error) {
		reply, err := g.cluster.Call(g.ctx, member, remote.Command{Code: remote.GetAllTopicConfig})
		return bytes.Contains(reply.Body, []byte(strconv.Quote(topic))), err
	}))
}

// keepSending returns once its senders are under way. They go on until stop is called,
// which returns when each message was acknowledged, and how many sends failed.
func (g groupRun) keepSending(p *producer.Producer, name string) (stop func() (acked map[string]time.Time, failed int)) {
	var (
		senders  sync.WaitGroup
		stopping atomic.Bool
		serial   atomic.Int64
		mu       sync.Mutex
		failed   int
	)
	acked := map[string]time.Time{}
	for range busySenders {
		senders.Go(func() {
			for !stopping.Load() && g.ctx.Err() == nil {
				msg := &rocketmq.Message{Topic: topic, ID: fmt.Sprint(name, "-", serial.Add(1)), Body: []byte("work")}
				_, err := p.Send(g.ctx, msg)
				mu.Lock()
				if err == nil {
					acked[msg.ID] = time.Now()
				} else if failed++; failed == 1 {
					g.logf("%v", err)
				}
				mu.Unlock()
			}
		})
	}
	g.t.Cleanup(senders.Wait)
	g.check(g.retry(g.ctx, "the senders to get going", func() (bool, error) { return serial.Load() > 10*busySenders, nil }))
	return func() (map[string]time.Time, int) {
		stopping.Store(true)
		senders.Wait()
		return acked, failed
	}
}

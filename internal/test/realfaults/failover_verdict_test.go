package realfaults

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/test/realcluster"
	"github.com/rocketmqgo/rocketmq-go/internal/test/simulation/history"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// resumeWithin is the time that clients have from the moment when the name server shows a new master, and that one stores messages.
const resumeWithin = 2 * time.Second

// deadline is the end of the clients' time to resume.
func (f failover) deadline() time.Time { return f.mended.Add(f.bareSend + resumeWithin) }

// covers reports whether t lies between the fault and the deadline.
func (f failover) covers(t time.Time) bool {
	return t.After(f.began) && t.Before(f.deadline())
}

// send is the first and the last event of one send.
type send struct{ sending, result *history.Event }

func sendsOf(events []history.Event) map[string]send {
	sends := map[string]send{}
	for i := range events {
		switch e := &events[i]; e.Kind {
		case history.Sending:
			sends[e.Msg] = send{sending: e}
		case history.Acked, history.NotDurable, history.NotStored, history.Unknown:
			sends[e.Msg] = send{sends[e.Msg].sending, e}
		}
	}
	return sends
}

// idInRecord finds the ids of our messages among the properties of stored records.
var idInRecord = regexp.MustCompile(remote.PropUniqueID + `\x01([\w.-]+)`)

// readLog returns the ids in a member's commit-log files. No index of the broker and no client of ours comes between.
func (g groupRun) readLog(member string) map[string]bool {
	log, err := g.cluster.CommitLog(member)
	g.check(err)
	ids := map[string]bool{}
	for _, match := range idInRecord.FindAllSubmatch(log, -1) {
		ids[string(match[1])] = true
	}
	return ids
}

// dropped marks an acknowledgement that was taken back. The client saw no failure, so it is no failed send.
const dropped = "dropped by a deposed master"

// excuseOldMasters takes back the acknowledgements that a master gave as it was deposed, for messages
// that its successor never got. No client can tell those from true ones until the route has changed.
func (g groupRun) excuseOldMasters(missing map[string]bool, events []history.Event) (excused map[string]bool) {
	excused = map[string]bool{}
	inLog := g.readLog(g.awaitMasterOtherThan(""))
	isDisplaced := g.displaced(missing, events)
	for i := range events {
		e := &events[i]
		if e.Kind != history.Acked || inLog[e.Msg] && !isDisplaced(e) {
			continue
		}
		if !slices.ContainsFunc(g.failovers, func(f failover) bool { return f.covers(e.At) }) {
			g.t.Fatalf("the master lacks a message that was acknowledged with no fault at work: %s", e)
		}
		g.t.Logf("the master lacks what was acknowledged during a change of master (in its log: %t): %s", inLog[e.Msg], e)
		if excused[e.Msg] = true; missing[e.Msg] && g.ledger.messages[e.Msg].poisoned {
			g.ledger.poisoned-- // the lossy group is no longer owed it
		}
		delete(missing, e.Msg)
		e.Kind, e.Note = history.Unknown, dropped
	}
	return excused
}

// displaced returns a test for an acknowledgement that names a queue offset at which the master has another message.
// A DLedger member that leads again at once can give out such an offset. Its log then has the message, and its queue does not.
// The offset of a delayed or transactional message is one in the broker's own topic, so it proves nothing.
func (g groupRun) displaced(missing map[string]bool, events []history.Event) func(acked *history.Event) bool {
	type place struct {
		queue  rocketmq.Queue
		offset int64
	}
	taken, sends := map[place]bool{}, sendsOf(events)
	for _, e := range events {
		if e.Kind == history.Stored && g.group.Election() == realcluster.DLedger {
			taken[place{e.Queue, e.Offset}] = true
		}
	}
	return func(acked *history.Event) bool {
		sending := sends[acked.Msg].sending
		return missing[acked.Msg] && !sending.InTransaction && sending.Due.IsZero() && taken[place{acked.Queue, acked.Offset}]
	}
}

// judgeFailovers prints a row of docs/reliability.md for each fault.
func (r *run) judgeFailovers(title string) {
	events := r.logs.History()
	sends := sendsOf(events)
	rows := "Fail-overs:\n"
	for _, f := range r.failovers {
		toSend, toDeliver := r.timesToResume(f, events, sends)
		var failed []*history.Event
		for _, s := range sends {
			if s.result != nil && s.result.Kind != history.Acked && s.result.Note != dropped && s.result.At.After(f.began) && s.sending.At.Before(f.deadline()) {
				failed = append(failed, s.result)
			}
		}
		if f.fault == switchOver && len(failed) > 0 {
			r.t.Errorf("a planned switch-over failed %d sends, such as: %s", len(failed), failed[0])
		}
		rows += fmt.Sprintf("| %s | %s | %.1f s | %.1f s | %.1f s | %.1f s | %.1f s | %d |\n", title, f.fault, routeAge(f, events).Seconds(),
			f.mended.Sub(f.began).Seconds(), f.bareSend.Seconds(), r.slowest(f, toSend).Seconds(), r.slowest(f, toDeliver).Seconds(), len(failed))
	}
	fmt.Print(rows)
}

// timesToResume returns how long after the group was mended each producer had a new message
// acknowledged, and each group got such a message from each queue. A POP member has no queues, and any message
// counts for it: a new master begins at the offsets that it last copied, and chooses which queue to serve first.
func (r *run) timesToResume(f failover, events []history.Event, sends map[string]send) (toSend, toDeliver map[string]time.Duration) {
	never := time.Since(f.mended)
	toSend, toDeliver = map[string]time.Duration{}, map[string]time.Duration{}
	for _, p := range r.producers {
		toSend[p.id] = never
	}
	for _, p := range r.consumers {
		if p.role == popGroup {
			toDeliver[p.id] = never
		} else if p.role != lossyGroup {
			for _, q := range queuesOf(realcluster.GroupName) {
				toDeliver[reading(p.role, q)] = never
			}
		}
	}
	for _, e := range events {
		s := sends[e.Msg]
		isNew := s.result != nil && s.result.Kind == history.Acked && s.sending.At.After(f.began) && s.result.At.After(f.mended)
		if !isNew && (e.Group != popGroup || e.At.Before(f.mended)) {
			continue
		}
		waited, reader := max(0, e.At.Sub(f.mended)), reading(e.Group, e.Queue)
		if e.Group == popGroup {
			reader = e.Client
		}
		if e.Kind == history.Acked {
			toSend[e.Client] = min(toSend[e.Client], waited)
		} else if e.Kind == history.Started && waited < toDeliver[reader] {
			toDeliver[reader] = waited
		}
	}
	return toSend, toDeliver
}

// slowest fails the run for those that took too long.
func (r *run) slowest(f failover, times map[string]time.Duration) time.Duration {
	late := maps.Clone(times)
	if maps.DeleteFunc(late, func(_ string, waited time.Duration) bool { return !f.mended.Add(waited).After(f.deadline()) }); len(late) > 0 {
		r.t.Errorf("after the %s at %.1f s a bare send took %v, and these resumed too late: %v", f.fault, f.began.Sub(r.began).Seconds(), f.bareSend, late)
	}
	return slices.Max(slices.Collect(maps.Values(times)))
}

// routeAge is how long before the fault the keyed producer had last asked for the route.
func routeAge(f failover, events []history.Event) (age time.Duration) {
	for _, e := range events {
		if e.Kind == askedForRoute && e.Client == firstKeyedProducer && e.At.Before(f.began) {
			age = f.began.Sub(e.At)
		}
	}
	return age
}

package realfaults

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/test/simulation/history"
)

// figures prints numbers as the docs have them.
var figures = message.NewPrinter(language.English)

// groupSpecs describes the run's groups to the checker.
func (r *run) groupSpecs() []history.Group {
	specs := []history.Group{{Name: lossyGroup, Topic: topic, Tag: sampleTag}}
	for _, name := range r.groups {
		spec := history.Group{Name: name, Topic: topic}
		if name == orderedGroup {
			spec.Order = history.ByKey
		}
		specs = append(specs, spec)
	}
	return specs
}

// storesOnce reports whether the message comes from a producer that has no retries, as async sends have none by default.
func storesOnce(id string) bool {
	role, _, _ := strings.Cut(id, ".")
	return role == noRetriesProducer || role == asyncProducer || role == keyedProducer
}

// readBrokers logs what the brokers hold, and returns the promised messages that they lack.
func (r *run) readBrokers() (missing map[string]bool) {
	r.announceTopics()
	var twice []string
	held := map[string]bool{}
	read := func(messages iter.Seq2[*admin.Message, error], as history.Kind, group string) {
		for m, err := range messages {
			if errors.Is(err, rocketmq.ErrTopicNotFound) {
				return
			}
			r.check(err)
			r.record(history.OfCopy(as, group, &m.Delivery))
			if m.Queue.Topic == topic {
				id := strings.Clone(m.ID)
				if held[id] && storesOnce(id) {
					twice = append(twice, id)
				}
				held[id] = true
			}
		}
	}
	read(r.admin.Browse(r.ctx, topic, admin.Span{}), history.Stored, "")
	for _, group := range r.groupSpecs() {
		read(r.admin.Browse(r.ctx, names.Retry(group.Name), admin.Span{}), history.Stored, "")
		read(r.admin.DeadLetters(r.ctx, group.Name, admin.Span{}), history.DeadLettered, group.Name)
	}
	if len(twice) > 0 {
		r.t.Errorf("%d messages that had no retries were stored again, such as %s", len(twice), twice[0])
	}
	missing = map[string]bool{}
	for id, m := range r.settledLedger().messages {
		if m.promised && !held[id] {
			missing[id] = true
		}
	}
	return missing
}

// settledLedger is for when the clients have ended.
func (r *run) settledLedger() *ledger {
	r.catchUp()
	r.check(context.Cause(r.ctx))
	return r.ledger
}

// judge has the checker go through the history, and prints the run's outcomes as a row of docs/reliability.md.
func (r *run) judge(title string) {
	missing := r.readBrokers()
	r.logf("the brokers are read")
	l, events := r.settledLedger(), r.logs.History()
	var excused map[string]bool
	if len(r.failovers) > 0 {
		excused = groupRun{r, r.cluster.ReplicaGroup()}.excuseOldMasters(missing, events)
	}
	if len(missing) > 0 {
		ids := slices.Sorted(maps.Keys(missing))
		r.t.Errorf("%d messages were promised, and no broker has them, such as %s", len(ids), ids[:min(len(ids), 10)])
	}
	spec := history.Spec{Groups: r.groupSpecs(), SendsResume: r.scale.sendsResume, DeliveriesResume: 3 * time.Minute}
	var violations []history.Violation
	planted, lost, skipped, isSkipped := map[history.Rule]int{}, 0, 0, r.skippedLeases(events)
	for _, v := range history.Check(spec, events) {
		if v.Rule == history.NoLoss && excused[v.Events[0].Msg] { // a transaction that committed on such an acknowledgement
			continue
		}
		if isSkipped(v) {
			skipped++
			continue
		}
		if v.Group == lossyGroup && (v.Rule == history.NoLoss || v.Rule == history.SafeCommit) {
			planted[v.Rule]++
			continue
		}
		if violations = append(violations, v); v.Rule == history.NoLoss {
			lost++
		}
	}
	r.logf("%d events are checked", len(events))

	if len(violations) > 0 {
		r.t.Errorf("%d violations; -artifacts keeps the logs. The first of each rule:", len(violations))
		for _, v := range history.FirstOfEachRule(violations) {
			r.t.Log(v)
		}
	}
	if planted[history.NoLoss] != l.poisoned || l.poisoned == 0 || planted[history.SafeCommit] == 0 {
		r.t.Errorf("the lossy group threw away %d messages, and the checker found %v", l.poisoned, planted)
	}
	expected := []history.Kind{history.Committed, history.RolledBack, checked, history.Failed, history.SetAside, history.DeadLettered, history.Commit}
	if slices.Contains(r.groups, popGroup) {
		expected = append(expected, history.Ack)
	}
	for _, kind := range expected {
		if l.counts[kind] == 0 {
			r.t.Errorf("never happened: %s", kind)
		}
	}

	n := l.counts
	figures.Printf("Outcomes:\n| %s | %d | %d | %d | %d | %d | %d | %d / %d / %d | %d of %d |\n",
		title, n[history.Acked], lost+len(missing), len(excused)+skipped, len(violations), n[history.Handled], l.repeats,
		n[history.NotStored], n[history.Unknown], n[history.NotDurable], planted[history.NoLoss], l.poisoned)
}

// judgeStorm adds a row about the faults that struck.
func (r *run) judgeStorm(title string) {
	r.judge(title)
	least := slices.MinFunc(r.strikes, func(a, b strike) int { return a.backlog - b.backlog })
	figures.Printf("Faults:\n| %s | %s | %s | %s | %s | %d | %.0f s |\n",
		title, r.tally("broker", "slave"), r.tally("name server"), r.tally("producer"), r.tally("consumer"), least.backlog, time.Since(r.began).Seconds())
	if r.replicated {
		figures.Printf("From the slave while its master was dead, by group %v: %d\n", r.groups, r.offSlave[:len(r.groups)])
	}
}

// tally returns "killed / frozen", and fails the run unless both have struck each kind of victim that it has.
func (r *run) tally(victims ...string) string {
	var kills, freezes int
	for _, victim := range victims {
		fates := map[fate]int{}
		for _, s := range r.strikes {
			if s.victim == victim {
				fates[s.fate]++
			}
		}
		if (fates[killed] == 0 || fates[frozen] == 0) && (victim != "slave" || r.replicated) {
			r.t.Errorf("a kill and a freeze must each strike a %s: %v", victim, fates)
		}
		kills, freezes = kills+fates[killed], freezes+fates[frozen]+fates[oversleeps]
	}
	return fmt.Sprint(kills, " / ", freezes)
}

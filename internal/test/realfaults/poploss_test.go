package realfaults

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/revive"
	"github.com/rocketmqgo/rocketmq-go/internal/test/simulation/history"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// skipWindow is how shortly before a broker's death a lease must have ended, for that to explain its loss.
const skipWindow = 30 * time.Second

// recordMagic follows the size with which a stored record begins.
var recordMagic = []byte{0xDA, 0xA3, 0x20, 0xA7}

// popLog is what a broker's commit-log files say of the POP group.
type popLog struct {
	unacked  revive.Ledger
	lastCopy map[string]int64 // by message id, when it was last stored in a retry topic
}

func (r *run) readPopLog(broker string) *popLog {
	log, err := r.cluster.CommitLog(broker)
	r.check(err)
	var entries []revive.Entry
	lastCopy := map[string]int64{}
	for at := bytes.Index(log, recordMagic); at >= 4; at = bytes.Index(log, recordMagic) {
		record, size, err := remote.DecodeRecord(log[at-4:])
		if err != nil { // half written when the broker was killed
			log = log[at+1:]
			continue
		}
		log = log[at-4+size:]
		if entry, err := revive.Decode(&record); err == nil {
			entries = append(entries, entry)
		} else if _, isRetry := names.PoppedTopic(record.Topic, popGroup); isRetry {
			lastCopy[record.Properties.Get(remote.PropUniqueID)] = record.StoreTimestamp
		}
	}
	return &popLog{revive.LedgerOf(entries), lastCopy}
}

// skippedLeases returns a test for the losses that a killed broker causes, and that no client can prevent. The
// broker's own log must show the message's lease ending just before, with no ack, and no retry stored after it.
func (r *run) skippedLeases(events []history.Event) func(history.Violation) bool {
	logs := map[string]*popLog{}
	wasKilledAfter := func(broker string, t time.Time) bool {
		return slices.ContainsFunc(events, func(e history.Event) bool {
			isKill := e.Kind == history.Fault && strings.Contains(e.Note, broker) && strings.HasSuffix(e.Note, string(killed))
			return isKill && e.At.After(t) && e.At.Sub(t) < skipWindow
		})
	}
	return func(v history.Violation) bool {
		i := slices.IndexFunc(v.Events, func(e history.Event) bool { return e.Group == popGroup })
		if v.Rule != history.NoLoss || i < 0 || len(r.failovers) > 0 {
			return false
		}
		last := v.Events[i]
		broker, queue := last.Queue.Broker, revive.Queue{Group: popGroup, Topic: last.Queue.Topic, ID: last.Queue.ID}
		if logs[broker] == nil {
			logs[broker] = r.readPopLog(broker)
		}
		for lease, offsets := range logs[broker].unacked {
			ended := time.UnixMilli(lease.End)
			if lease.Queue == queue && slices.Contains(offsets, last.Offset) && logs[broker].lastCopy[last.Msg] < lease.PopTime && wasKilledAfter(broker, ended) {
				r.t.Logf("%s was killed, and skipped the lease that ended at %s: %s", broker, ended.Format(time.TimeOnly), last)
				return true
			}
		}
		return false
	}
}

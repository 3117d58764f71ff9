package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/revive"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// One count of a broker's leases reads this much at most.
const maxLeaseRecords, maxLeaseBytes = 8192, 16 << 20

// Settings with which a broker keeps leases out of the topics that can be read.
const (
	settingRocksDBTimer = "timerRocksDBEnable"
	settingBufferMerge  = "enablePopBufferMerge"
)

// leaseReader finds the POP leases of one master. No request asks for them, but
// a broker keeps them as records: in its timer topic while they run, and then in
// its revive topic until it has copied what was not acked.
type leaseReader struct {
	admin    *popReader
	node     node
	settings map[string]string
	revived  map[rocketmq.Queue]int64 // the offset of the last record done with, for each revive queue

	entries     []revive.Entry
	recordsLeft int64
	bytesLeft   atomic.Int64

	// uncounted says why leases may be missing. Those that were found are right all the same.
	uncounted string
}

// beginLeases notes how far the broker has revived. Offsets that are read
// between this and [leaseReader.read] miss no message that moves on meanwhile.
func (a *popReader) beginLeases(ctx context.Context, n node) (_ *leaseReader, err error) {
	l := &leaseReader{admin: a, node: n, recordsLeft: maxLeaseRecords}
	l.bytesLeft.Store(maxLeaseBytes)
	if l.settings, err = a.brokerSettings(ctx, n); err != nil {
		return l, l.excuse(err)
	}
	for _, name := range []string{session.SettingRocksDBPop, settingRocksDBTimer, settingBufferMerge} {
		if l.settings[name] == "true" {
			l.uncounted = fmt.Sprintf("%s does not show its leases, as it has %s set", n, name)
			return l, nil
		}
	}
	extents, err := a.extents(ctx, n, revive.Topic(n.cluster))
	if err != nil {
		return l, l.excuse(err)
	}
	l.revived = map[rocketmq.Queue]int64{}
	var queues []rocketmq.Queue
	for _, e := range extents {
		queues, l.revived[e.Queue] = append(queues, e.Queue), -1
	}
	stored, err := a.session.StoredOffsets(ctx, revive.Group, queues)
	maps.Copy(l.revived, stored)
	return l, l.excuse(err)
}

// excuse notes an error as the reason for an incomplete count. It returns
// only one that is no refusal, as a broker that refuses still answers other requests.
func (l *leaseReader) excuse(err error) error {
	if err != nil {
		l.uncounted = fmt.Sprintf("the leases of %s cannot be read: %v", l.node, err)
	}
	if session.CodeOf(err) >= 0 {
		return nil
	}
	return err
}

// read returns the leases, by their wire names.
func (l *leaseReader) read(ctx context.Context) (revive.Ledger, error) {
	if l.uncounted != "" {
		return revive.Ledger{}, nil
	}
	since, err := l.readTimers(ctx)
	if err == nil {
		err = l.readReviveQueues(ctx)
	}
	if err != nil {
		return revive.Ledger{}, l.excuse(err)
	}
	// The acks of an older lease may be among the timers that were not read.
	return revive.LedgerOf(slices.DeleteFunc(l.entries, func(e revive.Entry) bool { return e.PopTime <= since })), nil
}

// readTimers reads back until it has met every timer that is still to fire, and
// returns 0. If it cannot, it returns the store time of the oldest record that it has read.
func (l *leaseReader) readTimers(ctx context.Context) (since int64, err error) {
	before, err := l.admin.extents(ctx, l.node, names.TimerTopic)
	if err != nil || len(before) == 0 {
		return 0, err
	}
	wheel, err := l.admin.timerWheel(ctx, l.node)
	if err != nil {
		return 0, err
	}
	timers := before[0]
	end, err := l.admin.session.MaxOffset(ctx, timers.Queue)
	if err != nil {
		return 0, err
	}
	maxDelay, _ := strconv.ParseInt(l.settings["timerMaxDelaySec"], 10, 64)
	reviveTopic, pending, since := revive.Topic(l.node.cluster), wheel.pending, int64(math.MaxInt64)

	complete, err := l.readBack(ctx, timers.Queue, timers.MinOffset, end, func(r *remote.Record) (enough bool) {
		since = r.StoreTimestamp
		if e, err := revive.Decode(r); err == nil && r.Properties.Get(remote.PropRealTopic) == reviveTopic && (e.IsAck || wheel.mayHold(e)) {
			l.entries = append(l.entries, e)
		}
		if r.QueueOffset >= timers.MaxOffset-wheel.unread {
			return false
		}
		pending -= wheel.share(r)
		return pending <= 0 || maxDelay > 0 && r.StoreTimestamp < wheel.now-(maxDelay+1)*1000-wheel.late
	})
	if complete || err != nil {
		return 0, err
	}
	l.uncounted = fmt.Sprintf("%s has too many timers to read them all", l.node)
	if since <= wheel.now {
		l.uncounted += fmt.Sprintf(", so leases that began over %v ago are left out", (time.Duration(wheel.now-since) * time.Millisecond).Round(time.Second))
	}
	return since, nil
}

// readReviveQueues reads the leases that have just ended, and their acks.
func (l *leaseReader) readReviveQueues(ctx context.Context) error {
	extents, err := l.admin.extents(ctx, l.node, revive.Topic(l.node.cluster))
	for _, extent := range extents {
		l.recordsLeft = maxLeaseRecords / int64(len(extents))
		complete, err := l.readBack(ctx, extent.Queue, max(l.revived[extent.Queue]+1, extent.MinOffset), extent.MaxOffset, func(r *remote.Record) bool {
			if e, err := revive.Decode(r); err == nil {
				l.entries = append(l.entries, e)
			}
			return false
		})
		if err != nil {
			return err
		}
		if !complete {
			l.uncounted = cmp.Or(l.uncounted, fmt.Sprintf("%s has too many ended leases to read them all", l.node))
		}
	}
	return err
}

// readBack visits the records of a queue from the one before end down to
// first. It reports whether it got there, or was told that it had enough, within the limits.
func (l *leaseReader) readBack(ctx context.Context, q rocketmq.Queue, first, end int64, visit func(*remote.Record) (enough bool)) (bool, error) {
	type page struct {
		next, end int64
		records   []remote.Record
	}
	for count := 1; end > first; count = min(2*count, requestsAtOnce) {
		var pages []page
		for ; len(pages) < count && end > first && l.recordsLeft > 0; l.recordsLeft -= pullSize {
			pages = append(pages, page{next: max(end-pullSize, first), end: end})
			end -= pullSize
		}
		err := forAll(ctx, pointers(pages), func(ctx context.Context, p *page) error {
			for p.next < p.end && l.bytesLeft.Load() > 0 {
				pulled, err := l.admin.session.Pull(ctx, session.PullRequest{Group: names.ToolsGroup, Queue: q, Offset: p.next, MaxMessages: int(p.end - p.next)})
				if err != nil || pulled.NextOffset <= p.next {
					return err
				}
				l.bytesLeft.Add(-int64(len(pulled.Records)))
				records, err := remote.DecodeRecords(pulled.Records)
				if p.next, p.records = pulled.NextOffset, append(p.records, records...); err != nil {
					return session.Undecodable(l.node.addr, err)
				}
			}
			return nil
		})
		if err != nil || len(pages) == 0 {
			return false, err
		}
		for _, p := range pages {
			if p.next < p.end {
				return false, nil
			}
			for i := range slices.Backward(p.records) {
				if visit(&p.records[i]) {
					return true, nil
				}
			}
		}
	}
	return true, nil
}

// timerWheel is what a broker says of its timers. Times are milliseconds on its clock.
type timerWheel struct {
	now     int64 // up to a second early
	late    int64 // how far the wheel is behind the clock, in whole seconds
	unread  int64 // records at the end of the timer topic that it has not taken in
	pending int64 // timers that it has taken in, and not fired
}

func (a *popReader) timerWheel(ctx context.Context, n node) (timerWheel, error) {
	var info remote.RuntimeInfo
	if err := a.ask(ctx, n, remote.GetBrokerRuntimeInfo, nil, &info); err != nil {
		return timerWheel{}, err
	}
	now, err := info.Time()
	number := func(key string) int64 {
		value, bad := strconv.ParseInt(info.Table[key], 10, 64)
		err = cmp.Or(err, bad)
		return max(value, 0)
	}
	wheel := timerWheel{now.UnixMilli(), number("timerReadBehind") * 1000, number("timerOffsetBehind"), number("timerCongestNum")}
	return wheel, session.Undecodable(n.addr, err)
}

// mayHold is false for a checkpoint that has moved on to the revive topic.
func (w timerWheel) mayHold(checkpoint revive.Entry) bool { return checkpoint.End >= w.now-w.late }

// share returns what a record of the timer topic has added to pending. In doubt it says less.
func (w timerWheel) share(r *remote.Record) int64 {
	const margin = 2000 // for a clock that is read early, and moves on
	slot, _ := strconv.ParseInt(r.Properties.Get(remote.PropTimerOut), 10, 64)
	switch {
	case r.Properties.Get(remote.PropTimerRecalls) != "" && slot >= w.now-w.late-margin:
		return -1
	case slot < w.now+margin, r.Properties.Get("TIMER_ROLL_TIMES") != "": // a long timer is stored anew, and counts at its first record
		return 0
	default:
		return 1
	}
}

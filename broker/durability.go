package broker

import (
	"cmp"
	"time"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// HoldFlush stalls a master's disk until release is called or the master ends.
// With [SyncFlush] its sends end in FLUSH_DISK_TIMEOUT, and [Cluster.Crash]
// loses whatever it stores meanwhile.
func (c *Cluster) HoldFlush(master string) (release func(), err error) {
	return c.hold(master, func(b *server, held bool) {
		if !held {
			b.flushHeldAt = -1
		} else if b.flushHeldAt < 0 {
			b.flushHeldAt = b.store.end
		}
	})
}

// HoldReplication keeps a master's new messages from its slave, which goes on
// serving, until release is called. The sends of a [SyncMaster] that waits for
// its slave end in FLUSH_SLAVE_TIMEOUT.
func (c *Cluster) HoldReplication(master string) (release func(), err error) {
	return c.hold(master, func(b *server, held bool) { b.replicationHeld = held })
}

// hold takes the lock.
func (c *Cluster) hold(master string, set func(b *server, held bool)) (release func(), err error) {
	turn := func(held bool) error {
		return c.eachMaster([]string{master}, func(b *server) error {
			set(b, held)
			b.replicate()
			b.progress.fire()
			return nil
		})
	}
	return func() { _ = turn(false) }, turn(true)
}

// replicate brings a slave up to date, if it can be. Either of the pair may call it.
func (b *server) replicate() {
	master := cmp.Or(b.master, b)
	slave := master.slave
	if slave == nil || !slave.active() || !master.active() || master.replicationHeld {
		return
	}
	for _, e := range master.store.from(slave.store.end) {
		slave.store.add(e)
	}
	slave.applyRetention(time.Now())
	master.progress.fire()
}

// confirm waits for the disk and the slave, as far as the settings ask, to have
// the log up to end. It returns the send's response code.
func (b *server) confirm(c *call, end int64) int {
	start, config := time.Now(), b.config
	reached := func(timeout time.Duration, done func() bool) bool {
		for deadline := start.Add(timeout); !done(); {
			if !time.Now().Before(deadline) || !c.wait(b.progress.wait(), deadline) {
				return false
			}
		}
		return true
	}

	code := remote.Success
	if config.FlushDiskType == SyncFlush {
		flushed := func() bool { return b.flushHeldAt < 0 || end <= b.flushHeldAt }
		if config.SyncFlushTimeout < time.Millisecond || !reached(config.SyncFlushTimeout, flushed) {
			code = remote.FlushDiskTimeout
		}
	}
	if config.BrokerRole != SyncMaster || b.v5() && config.InSyncReplicas == 1 {
		return code
	}
	if !b.v5() && (b.slave == nil || b.slave.process == nil) {
		return remote.SlaveNotAvailable
	}
	enoughReplicas := !b.v5() || config.InSyncReplicas == 2
	if !reached(config.SlaveTimeout, func() bool { return enoughReplicas && b.slave != nil && b.slave.store.end >= end }) {
		return remote.FlushSlaveTimeout
	}
	return code
}

func (b *server) loseUnflushed() {
	flushedBy := time.Now().Add(-b.config.FlushIntervalCommitLog)
	for len(b.store.log) > 0 {
		e := b.store.log[len(b.store.log)-1]
		held := b.flushHeldAt >= 0 && e.offset >= b.flushHeldAt
		if !held && (b.config.FlushDiskType == SyncFlush || !e.stored.After(flushedBy) || e.offset < b.bootOffset) {
			break
		}
		if b.store.dropNewest(); e.undo != nil && b.master == nil {
			e.undo()
		}
	}
	for b.slave != nil && len(b.slave.store.from(b.store.end)) > 0 {
		b.slave.store.dropNewest()
	}
}

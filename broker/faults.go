package broker

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Stop shuts a node down in good order, so that it loses nothing. A broker
// leaves the routes first; on 5.5.1 it then answers GO_AWAY for
// [Config.ShutdownWaitTime].
func (c *Cluster) Stop(name string) error {
	var draining context.Context
	var wait time.Duration
	err := c.withNode(name, func(n *node) error {
		if b, isBroker := n.service.(*server); isBroker && n.active() && n.v5() {
			n.process.goingAway = true
			draining, wait = n.process.ctx, b.config.ShutdownWaitTime
			b.unregister()
		}
		return nil
	})
	if err != nil || draining != nil && !backoff.Sleep(draining, wait) {
		return err
	}
	return c.halt(name, stopped)
}

// Kill ends a node as SIGKILL does. A broker keeps its messages, and loses the
// offsets that were committed within [Config.FlushConsumerOffsetInterval].
func (c *Cluster) Kill(name string) error { return c.halt(name, killed) }

// Crash ends a node as a power cut does. Besides what [Cluster.Kill] loses, a
// broker loses the messages that it had not flushed.
func (c *Cluster) Crash(name string) error { return c.halt(name, crashed) }

// halt takes the lock.
func (c *Cluster) halt(name string, how ending) error {
	var sockets []io.Closer
	err := c.withNode(name, func(n *node) error {
		sockets = n.halt(how)
		return nil
	})
	closeAll(sockets)
	return err
}

// Restart starts a node again at its old address, after stopping it if it is
// running. The routes are complete when it returns.
func (c *Cluster) Restart(name string) error {
	var n *node
	if err := c.Stop(name); err != nil {
		return err
	}
	if err := c.withNode(name, func(found *node) error { n = found; return nil }); err != nil {
		return err
	}
	listeners, err := listenOn(c, int(n.addr.Port()), n.hasVIPPort)
	if err != nil {
		return fmt.Errorf("restarting %s: %w", name, err)
	}
	if err = c.locked(func() error { n.start(listeners); return nil }); err != nil {
		closeAll(listeners)
	}
	return err
}

// Freeze suspends a node as SIGSTOP does: connections to it open and stay open,
// and it reads and writes nothing. A broker drops out of the routes after
// [Config.BrokerNotActiveTimeout]; with [Config.Failover] an election begins then.
func (c *Cluster) Freeze(name string) error {
	return c.withNode(name, func(n *node) error {
		if n.process == nil {
			return invalid.Fieldf("node", "%q is not running", name)
		}
		p, thawed := n.process, make(chan struct{})
		if b, isBroker := n.service.(*server); p.thawed.CompareAndSwap(nil, &thawed) && isBroker {
			timeout := b.config.BrokerNotActiveTimeout
			c.goroutines.Go(func() {
				if await(p.ctx, thawed, timeout) {
					return
				}
				c.mu.Lock()
				defer c.mu.Unlock()
				if n.process == p && p.thawed.Load() == &thawed {
					b.replicas.left(b)
				}
			})
		}
		return nil
	})
}

// Thaw lets a frozen node go on, with the requests that reached it meanwhile.
func (c *Cluster) Thaw(name string) error {
	return c.withNode(name, func(n *node) error {
		if n.process == nil || n.active() {
			return nil
		}
		close(*n.process.thawed.Swap(nil))
		if b, isBroker := n.service.(*server); isBroker {
			b.replicas.joined(b)
		}
		return nil
	})
}

// SwitchMaster begins a planned switch-over of a broker, by its broker name,
// and returns. The master becomes a slave at once and keeps its connections.
// The other node is the master after [Config.ElectionTime], if it is running
// and has every confirmed message; if not, the old master is elected again.
func (c *Cluster) SwitchMaster(brokerName string) error {
	return c.eachMaster([]string{brokerName}, func(b *server) error {
		if !b.replicas.hasFailover() {
			return invalid.Fieldf("Failover", "a cluster without it cannot switch masters")
		}
		b.replicas.demote()
		return nil
	})
}

// Master returns the node that is a broker's master now, such as
// "broker-a-slave" after a switch. It returns "" during an election, and for an
// unknown broker name.
func (c *Cluster) Master(brokerName string) (node string) {
	_ = c.eachMaster([]string{brokerName}, func(b *server) error {
		if !b.isSlave() {
			node = b.name
		}
		return nil
	})
	return node
}

// HoldFlush stalls the disk of a broker's master until release is called or
// that node ends. With [SyncFlush] its sends end in FLUSH_DISK_TIMEOUT, and
// [Cluster.Crash] loses whatever it stores meanwhile.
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
// serving, until release is called. Sends that wait for the slave end in
// FLUSH_SLAVE_TIMEOUT. With [DLedger] they fail as if they were not stored, and
// are delivered after the release.
func (c *Cluster) HoldReplication(master string) (release func(), err error) {
	return c.hold(master, func(b *server, held bool) { b.replicas.held = held })
}

// hold takes the lock. The release goes to the same node, whatever its role is by then.
func (c *Cluster) hold(master string, set func(b *server, held bool)) (release func(), err error) {
	turn := func(b *server, held bool) {
		set(b, held)
		b.replicas.replicate()
		b.progress.fire()
	}
	release = func() {}
	err = c.eachMaster([]string{master}, func(b *server) error {
		release = func() {
			_ = c.locked(func() error { turn(b, false); return nil }) // a closed cluster holds nothing
		}
		turn(b, true)
		return nil
	})
	return release, err
}

// DeleteMessages deletes all that a broker has stored so far, consumed or not,
// as FileReservedTime does in the end. Queue offsets go on from where they were.
func (c *Cluster) DeleteMessages(broker string) error {
	return c.withBroker(broker, func(b *server) error {
		for b.store.oldest() != nil {
			b.store.dropOldest()
		}
		return nil
	})
}

// Intercept passes the requests to every node through interceptor, until remove
// is called. The newest interceptor sees a request first.
func (c *Cluster) Intercept(interceptor Interceptor) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interceptors = append(slices.Clip(c.interceptors), &interceptor)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.interceptors = slices.DeleteFunc(slices.Clone(c.interceptors), func(i *Interceptor) bool { return i == &interceptor })
	}
}

// Inject passes the chosen requests through fault, which is one of [Busy],
// [Slow], [Hang], [DropConnection], [LoseReply] and [Refuse], or any other interceptor.
func (c *Cluster) Inject(fault Interceptor, when When) *Fault {
	f := &Fault{limit: cmp.Or(int64(when.Times), int64(forever))}
	f.remove = c.Intercept(func(ctx context.Context, request *Request, next Handler) (*remote.Command, error) {
		if when.matches(request) && f.hits.Add(1) <= f.limit {
			return fault(ctx, request, next)
		}
		return next(ctx, request)
	})
	return f
}

// Set changes a setting of one running broker, by its name in broker.conf.
func (c *Cluster) Set(broker, key, value string) error {
	return c.withBroker(broker, func(b *server) error { return b.configs.set(key, value) })
}

// SetLatency changes [Config.Latency] for one broker or name server, on the
// connections that are open too.
func (c *Cluster) SetLatency(nodeName string, roundTrip time.Duration) error {
	if err := checkLatency(roundTrip); err != nil {
		return err
	}
	return c.withNode(nodeName, func(n *node) error {
		n.latency = roundTrip
		return nil
	})
}

// SetClockOffset changes [Config.ClockOffset] for one broker. The times of the
// messages that it has stored stay as they are, and so do its pending timers.
func (c *Cluster) SetClockOffset(broker string, offset time.Duration) error {
	if err := checkClockOffset(offset); err != nil {
		return err
	}
	return c.withBroker(broker, func(b *server) error {
		b.config.ClockOffset = offset
		return nil
	})
}

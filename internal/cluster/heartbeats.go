package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/task"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// A heartbeat that fails is repeated at this pace.
const minRejoinGap, maxRejoinGap = 100 * time.Millisecond, 2 * time.Second

// Heartbeats keeps clients in their groups. To a broker a member is a connection,
// so a member announces itself at once on every new one, and after every change.
// It does that alone, so that a group which a broker denies or is slow to create
// delays no other. After that, one heartbeat renews all the members on a connection.
//
// Heartbeats stay on the main port, where the broker awaits our responses.
type Heartbeats struct {
	config   Config
	tasks    *task.Group
	links    *Links
	wantedBy func(*Client) map[string]replica

	mu      sync.Mutex
	members map[*Client]*member
	rosters map[*Link]*roster
}

// replica is a master or a slave.
type replica struct {
	broker string
	master bool
}

type member struct {
	id       string              // under which the brokers list it
	consumer remote.ConsumerData // zero for a producer
	targets  map[string]*target  // by address
}

// target is an address at which a member should be listed.
type target struct {
	replica
	ctx        context.Context // ends when the member no longer wants the address
	stop       context.CancelFunc
	announcing bool  // a goroutine is at it
	due        bool  // that goroutine has a heartbeat still to send
	joined     *Link // the connection that the client has been told of
}

func newHeartbeats(config Config, tasks *task.Group, links *Links, wantedBy func(*Client) map[string]replica) *Heartbeats {
	return &Heartbeats{config: config, tasks: tasks, links: links, wantedBy: wantedBy, members: map[*Client]*member{}, rosters: map[*Link]*roster{}}
}

// Join keeps client in its group, on the brokers of the topics that it watches.
// A consumer calls it again when its subscriptions change, or the id under which it is listed.
func (h *Heartbeats) Join(client *Client, id string, consumer remote.ConsumerData) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if client.closed() {
		return
	}
	m := h.members[client]
	if m == nil {
		m = &member{targets: map[string]*target{}}
		h.members[client] = m
	}
	m.id, m.consumer = id, consumer
	for addr, t := range m.targets {
		h.announceLocked(client, addr, t)
	}
	h.retargetLocked(client, m)
}

func (h *Heartbeats) retarget(client *Client) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if m := h.members[client]; m != nil {
		h.retargetLocked(client, m)
	}
}

func (h *Heartbeats) retargetLocked(client *Client, m *member) {
	wanted := h.wantedBy(client)
	for addr, t := range m.targets {
		if _, ok := wanted[addr]; ok {
			continue
		}
		t.stop()
		delete(m.targets, addr)
		if l := h.links.Live(addr, client.Channel); l != nil && t.broker == proxyAsBroker {
			l.retire.Notify() // the routes reach the proxy by another address, and it would list us once for each
		}
	}
	for addr, replica := range wanted {
		t := m.targets[addr]
		if t == nil {
			t = new(target)
			t.ctx, t.stop = context.WithCancel(client.Context)
			m.targets[addr] = t
		}
		isNew := t.broker == "" || replica.master && !t.master
		if t.replica = replica; isNew {
			t.joined = nil // a new master has none of the old one's locks
			h.announceLocked(client, addr, t)
		}
	}
}

// AnnounceSoon has client heartbeat to the given addresses without waiting for the interval.
func (h *Heartbeats) AnnounceSoon(client *Client, addrs map[int64]string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, addr := range addrs {
		if t := h.targetLocked(client, addr); t != nil {
			h.announceLocked(client, addr, t)
		}
	}
}

func (h *Heartbeats) targetLocked(client *Client, addr string) *target {
	if m := h.members[client]; m != nil {
		return m.targets[addr]
	}
	return nil
}

func (h *Heartbeats) announceLocked(client *Client, addr string, t *target) {
	if t.due = true; !t.announcing {
		t.announcing = h.tasks.Go(func(context.Context) { h.announce(client, addr, t) })
	}
}

// announce heartbeats for one member until a broker has accepted its latest state.
func (h *Heartbeats) announce(client *Client, addr string, t *target) {
	pace := backoff.Backoff{Min: minRejoinGap, Max: maxRejoinGap}
	for {
		h.mu.Lock()
		broker, due := t.broker, t.due && t.ctx.Err() == nil
		t.announcing, t.due = due, false
		h.mu.Unlock()
		if !due {
			return
		}

		l, err := h.send(t.ctx, client, addr)
		h.mu.Lock()
		isNew := err == nil && l != t.joined && t.ctx.Err() == nil
		if t.due = t.due || err != nil; isNew {
			t.joined = l
		}
		h.mu.Unlock()
		if isNew {
			client.Joined(broker)
		} else if err != nil {
			client.Failed("heartbeat to "+broker, err)
			pace.Wait(t.ctx)
		}
	}
}

// renew heartbeats for all the members on a connection until it ends. If that
// fails they announce themselves one by one, so that each meets its own error.
func (h *Heartbeats) renew(ctx context.Context, r *roster) {
	ticker := time.NewTicker(h.config.HeartbeatBrokerInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if h.sendMerged(ctx, r) != nil {
				h.announceAll(r)
			}
		case <-r.link.conn.Done():
			if time.Since(r.link.Opened) < maxRejoinGap { // a peer that hangs up at once must not cause a dial loop
				backoff.Sleep(ctx, minRejoinGap)
			}
			h.mu.Lock()
			delete(h.rosters, r.link)
			h.mu.Unlock()
			h.announceAll(r)
			return
		}
	}
}

func (h *Heartbeats) announceAll(r *roster) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for client := range r.listed {
		if t := h.targetLocked(client, r.link.Addr); t != nil {
			h.announceLocked(client, r.link.Addr, t)
		}
	}
}

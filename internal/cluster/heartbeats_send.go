package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	// leavePatience is how long a client that leaves waits for a slow broker.
	leavePatience = time.Second

	// leaveAttempts is how often a broker is asked to drop a member before its shared connection is replaced.
	leaveAttempts = 3
)

// roster is the members that one connection has announced to its broker. Heartbeats.mu guards it.
type roster struct {
	link *Link

	// listed has the members that were sent in a heartbeat; true if the broker accepted one.
	listed map[*Client]bool

	// accepted has the latest heartbeat that the broker accepted from each of them alone.
	accepted map[*Client]*remote.Command

	// A group's turn is held while a heartbeat or a leave for it is under way. A broker
	// runs them on many threads, and the one that creates a group's retry topic is
	// slow: a second one would overtake it, and then be undone by it.
	turns turns
}

func (r *roster) add(client *Client) {
	if _, listed := r.listed[client]; !listed {
		r.listed[client] = false
	}
}

func (r *roster) has(match func(*Client) bool) bool {
	for client := range r.listed {
		if match(client) {
			return true
		}
	}
	return false
}

func (h *Heartbeats) rosterLocked(l *Link) *roster {
	r := h.rosters[l]
	if r == nil {
		r = &roster{link: l, listed: map[*Client]bool{}, accepted: map[*Client]*remote.Command{}}
		h.rosters[l] = r
		h.tasks.Go(func(ctx context.Context) { h.renew(ctx, r) })
	}
	return r
}

// bodyLocked returns a heartbeat for members that have the same id.
func (h *Heartbeats) bodyLocked(clients ...*Client) []byte {
	data := remote.HeartbeatData{ClientID: h.members[clients[0]].id}
	for _, client := range clients {
		if producer := (remote.ProducerData{Group: client.Group}); client.Role != Producer {
			data.Consumers = append(data.Consumers, h.members[client].consumer)
		} else if !slices.Contains(data.Producers, producer) {
			data.Producers = append(data.Producers, producer)
		}
	}
	return remote.Marshal(data)
}

// Send makes sure that the broker at addr knows client's membership now.
func (h *Heartbeats) Send(ctx context.Context, client *Client, addr string) error {
	_, err := h.send(ctx, client, addr)
	return err
}

func (h *Heartbeats) send(ctx context.Context, client *Client, addr string) (*Link, error) {
	l, err := h.links.Connect(ctx, addr, client.Channel, h.config.RequestTimeout)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	r := h.rosterLocked(l)
	before := r.accepted[client]
	h.mu.Unlock()

	// The wait is not taken off the heartbeat's own time, or two callers could fail each other for ever.
	waiting, cancel := context.WithTimeout(ctx, h.config.RequestTimeout)
	defer cancel()
	if err := r.turns.take(waiting, client.group()); err != nil {
		return nil, transportError(addr, fmt.Errorf("%w: %w", remote.ErrNotSent, err))
	}

	if h.acceptedSince(r, client, before) { // the heartbeat that we waited for said the same
		r.turns.release(client.group())
		return l, nil
	}

	// The broker goes on when the caller gives up, so the turn lasts until it answers.
	outcome := make(chan error, 1)
	h.mu.Lock()
	sent := h.members[client] != nil
	if sent {
		r.add(client)
		request := remote.Command{Code: remote.Heartbeat, Body: h.bodyLocked(client)}
		sent = h.tasks.Go(func(ctx context.Context) {
			defer r.turns.release(client.group())
			err := h.call(ctx, l, request)
			h.mu.Lock()
			defer h.mu.Unlock()
			if _, listed := r.listed[client]; listed && err == nil {
				r.listed[client], r.accepted[client] = true, &request
			}
			outcome <- err
		})
	}
	h.mu.Unlock()
	if !sent {
		r.turns.release(client.group())
		return nil, rocketmq.ErrClosed
	}
	select {
	case err := <-outcome:
		return l, err
	case <-ctx.Done():
		return nil, transportError(addr, ctx.Err())
	}
}

// acceptedSince reports whether the broker has accepted client's present state in another heartbeat than before.
func (h *Heartbeats) acceptedSince(r *roster, client *Client, before *remote.Command) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	latest := r.accepted[client]
	return latest != nil && latest != before && h.members[client] != nil && bytes.Equal(latest.Body, h.bodyLocked(client))
}

// HasJoined reports whether the broker has accepted client's heartbeat on the current connection to addr.
func (h *Heartbeats) HasJoined(client *Client, addr string) bool {
	l := h.links.Live(addr, client.Channel)
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.rosters[l] != nil && h.rosters[l].listed[client]
}

// PingBody returns a heartbeat that changes nothing about a consumer. A producer's
// names its group, since with ACL RocketMQ 5.5 denies one that names none.
func (h *Heartbeats) PingBody(client *Client, l *Link) []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	if client.Role != Producer || h.members[client] == nil {
		return remote.Marshal(remote.HeartbeatData{ClientID: client.ID})
	}
	h.rosterLocked(l).add(client) // so that Leave undoes it
	return h.bodyLocked(client)
}

// sendMerged renews the members on a connection, in one heartbeat for each client id.
// While any of them needs the broker all are renewed, as a broker closes the
// connection of a member that has expired.
func (h *Heartbeats) sendMerged(ctx context.Context, r *roster) error {
	h.mu.Lock()
	if !r.has(func(client *Client) bool { return h.targetLocked(client, r.link.Addr) != nil }) {
		h.mu.Unlock()
		return nil
	}
	byID, held := map[string][]*Client{}, map[group]bool{}
	for client := range r.listed {
		if t := h.targetLocked(client, r.link.Addr); t != nil && t.announcing {
			continue // it is sending its own, and may be one that the broker denies
		}
		if !held[client.group()] && r.turns.tryTake(client.group()) == nil {
			held[client.group()] = true
			defer r.turns.release(client.group())
		}
		if held[client.group()] {
			id := h.members[client].id
			byID[id] = append(byID[id], client)
		}
	}
	var bodies [][]byte
	for _, clients := range byID {
		bodies = append(bodies, h.bodyLocked(clients...))
	}
	h.mu.Unlock()

	var errs []error
	for _, body := range bodies {
		err := h.call(ctx, r.link, remote.Command{Code: remote.Heartbeat, Body: body})
		if errs = append(errs, err); err != nil && CodeOf(err) < 0 {
			break // the others would wait as long, for nothing
		}
	}
	return errors.Join(errs...)
}

func (h *Heartbeats) call(ctx context.Context, l *Link, request remote.Command) error {
	_, err := h.links.callOn(ctx, l, request, h.config.RequestTimeout)
	return err
}

// Leave ends client's membership on every broker. It waits only briefly for one
// that is slow. Then it drops the connection, which has the same effect, or if
// other clients share that, goes on trying in the background.
func (h *Heartbeats) Leave(ctx context.Context, client *Client) {
	ctx, cancel := context.WithTimeout(ctx, leavePatience)
	defer cancel()
	for l, left := range h.leave(client) {
		select {
		case <-left:
		case <-ctx.Done():
			if len(left) == 0 && h.config.Connections == nil {
				l.conn.Abort(rocketmq.ErrClosed)
			}
		}
	}
}

// leave begins to unregister client. Each channel gets a value when that has ended on its connection.
func (h *Heartbeats) leave(client *Client) map[*Link]chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.members[client]
	if m == nil {
		return nil
	}
	delete(h.members, client)
	for _, t := range m.targets {
		t.stop()
	}
	leaving := map[*Link]chan struct{}{}
	for l, r := range h.rosters {
		if _, listed := r.listed[client]; !listed {
			continue
		}
		delete(r.listed, client)
		delete(r.accepted, client)
		left := make(chan struct{}, 1)
		if h.tasks.Go(func(ctx context.Context) { h.unregister(ctx, client, r); left <- struct{}{} }) {
			leaving[l] = left
		}
	}
	return leaving
}

// unregister makes sure that the broker stops listing client, whose share of the
// queues would otherwise go unread for two minutes.
func (h *Heartbeats) unregister(ctx context.Context, client *Client, r *roster) {
	pace := backoff.Backoff{Min: minRejoinGap, Max: maxRejoinGap}
	for range leaveAttempts {
		// A heartbeat that is under way goes first. Run late, it would list the client again.
		if r.turns.take(ctx, client.group()) != nil {
			return
		}
		var err error
		if header, needed := h.leaveHeader(client, r); needed {
			err = h.call(ctx, r.link, remote.Command{Code: remote.UnregisterClient, Header: header})
		}
		r.turns.release(client.group())
		if err != nil && h.config.Connections == nil {
			// Closing the connection ends the membership too. Its other requests must not
			// fail with err, or a send that the broker has stored would look refused.
			r.link.conn.Abort(rocketmq.ErrClosed)
		}
		if err == nil || !r.link.alive() || !pace.Wait(ctx) {
			return
		}
	}
	r.link.retire.Notify() // the other clients' requests finish first
}

func (h *Heartbeats) leaveHeader(client *Client, r *roster) (header remote.UnregisterHeader, needed bool) {
	header = remote.UnregisterHeader{ClientID: client.ID, Broker: h.links.brokers.NameAt(r.link.Addr)}
	h.mu.Lock()
	defer h.mu.Unlock()
	if client.Role != Producer {
		header.ConsumerGroup = client.Group
	} else {
		header.ProducerGroup = client.Group
		// A broker finds the member to drop by its connection. It uses the id only to forget
		// where that client's replies go, so the id of a producer that stays must not be named.
		if r.has(func(other *Client) bool { return other.Role == Producer && other.ID == client.ID }) {
			header.ClientID += "-leaving"
		}
	}
	return header, !r.has(func(other *Client) bool { return other.group() == client.group() })
}

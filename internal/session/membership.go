package session

import (
	"context"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// JoinProducers keeps the session in its owner's producer group, on the masters of its watched topics.
func (gs *Groups) JoinProducers() {
	gs.handle.cluster().Heartbeats.Join(gs.handle.client, gs.handle.client.ID, remote.ConsumerData{})
}

// JoinConsumersAs keeps the session in its owner's consumer group, on every broker
// of its watched topics. Call it again when the id or the subscriptions change.
func (gs *Groups) JoinConsumersAs(id string, member remote.ConsumerData) {
	member.Group = gs.handle.client.Group
	member.Subscriptions = slices.Clone(member.Subscriptions)
	for i := range member.Subscriptions {
		member.Subscriptions[i].Topic = gs.handle.namespace.Wrap(member.Subscriptions[i].Topic)
	}
	gs.handle.cluster().Heartbeats.Join(gs.handle.client, id, member)
}

// Heartbeat makes sure that the broker at addr knows the membership now, for a
// caller that cannot wait for the heartbeats in the background.
func (gs *Groups) Heartbeat(ctx context.Context, addr string) error {
	_, err := untilClosed(ctx, gs.handle, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, gs.handle.cluster().Heartbeats.Send(ctx, gs.handle.client, addr)
	})
	return err
}

// HeartbeatSoon sends the named broker a heartbeat without waiting for the interval.
func (gs *Groups) HeartbeatSoon(broker string) {
	gs.handle.cluster().Heartbeats.AnnounceSoon(gs.handle.client, gs.handle.cluster().Brokers.Addrs(broker))
}

// EnsureJoined is Heartbeat to the named broker's master, unless it has had one on the current connection.
func (gs *Groups) EnsureJoined(ctx context.Context, broker string) error {
	addr, err := gs.caller.MasterAddr(broker)
	if err != nil || gs.handle.cluster().Heartbeats.HasJoined(gs.handle.client, addr) {
		return err
	}
	return gs.Heartbeat(ctx, addr)
}

// Leave ends the membership on every broker. It waits at most a second for one that is slow.
func (gs *Groups) Leave(ctx context.Context) {
	gs.handle.cluster().Heartbeats.Leave(ctx, gs.handle.client)
}

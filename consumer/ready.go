package consumer

import "context"

// Ready returns nil if the consumer is running, and a broker that has one of its
// topics answers it. It is made for readiness probes: all callers share one small
// request a second, and it waits at most for RequestTimeout or 5 s.
//
// A consumer is ready though it is paused, has no queue, waits for a topic to be
// created, or stays out of its group. The last is usual in a rolling deploy, which
// stops the old members only once the new ones are ready.
func (c *Push) Ready(ctx context.Context) error { return c.consumer.Ready(ctx) }

// Ready is as [Push.Ready].
func (c *Pull) Ready(ctx context.Context) error { return c.consumer.Ready(ctx) }

// Ready is as [Push.Ready].
func (c *Simple) Ready(ctx context.Context) error { return c.consumer.Ready(ctx) }

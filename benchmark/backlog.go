package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// In the backlog of a workload with a filter, one in rareEvery of each queue's messages has rareTag.
const (
	rareTag   = "refunded"
	rareEvery = 20
)

// backlog is the queue offsets, sorted, at which the broker has stored the messages that a consumer must get.
type backlog []int64

// tail returns what is left if every queue is read from one offset: the last that leaves at least n messages.
func (b backlog) tail(n int) backlog {
	first, _ := slices.BinarySearch(b, b[max(len(b)-n, 0)])
	return b[first:]
}

// fill stores a job's backlog, evenly over its queues.
func (c *cluster) fill(ctx context.Context, job load.Job, queuesEach int) (backlog, error) {
	p, err := producer.New(producer.Config{ClientConfig: c.access.ClientConfig(), SendMsgTimeout: 2 * time.Minute})
	if err != nil {
		return nil, err
	}
	queues := c.queuesOf(job.Topics, queuesEach)
	var views []*producer.Producer
	for _, q := range queues {
		views = append(views, p.To(q))
	}

	sending, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var mu sync.Mutex
	var stored backlog
	check := func(_ rocketmq.SendResult, err error) {
		if err != nil {
			fail(err)
		}
	}
	record := func(result rocketmq.SendResult, err error) {
		check(result, err)
		mu.Lock()
		defer mu.Unlock()
		stored = append(stored, result.QueueOffset)
	}
	messages := load.NewMessages(job)
	for n := 0; n < int(job.Backlog) && sending.Err() == nil; n++ {
		var s load.Slot
		messages.Fill(&s)
		i, done := n%len(queues), record
		m := rocketmq.Message{Topic: queues[i].Topic, Tag: load.Tag, Keys: s.Keys[:], Body: s.Body}
		if job.ShardingKeys { // a key stays in one queue
			m.ShardingKey = strconv.Itoa(i + len(queues)*rand.N(load.DistinctKeys/len(queues)))
		}
		if job.Filter != "" && n/len(queues)%rareEvery == 0 {
			m.Tag = rareTag
		} else if job.Filter != "" {
			done = check
		}
		check(rocketmq.SendResult{}, views[i].SendAsync(ctx, &m, done))
	}
	if err := errors.Join(p.Shutdown(ctx), context.Cause(sending)); err != nil {
		return nil, err
	}
	if err := c.awaitFiled(ctx); err != nil {
		return nil, err
	}
	count, err := c.messagesIn(ctx, job.Topics...)
	if err == nil && count != job.Backlog {
		err = fmt.Errorf("the backlog has %d messages, and should have %d", count, job.Backlog)
	}
	slices.Sort(stored)
	return stored, err
}

package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	// scheduleTopic is where a failed message waits for its retry.
	scheduleTopic = "SCHEDULE_TOPIC_XXXX"

	// commitLimit is long enough for a broker to ask about a transaction whose one-way commit it has dropped.
	commitLimit = 90 * time.Second
)

// verify checks a round's counts against the broker's: by how much the job's
// topics have grown and, for a drain, the offsets at which its messages are stored.
func verify(job load.Job, result load.Result, grown int64, want backlog) error {
	var offsetSum, failures int64
	for _, offset := range want {
		offsetSum += offset
		if job.Fails(offset) {
			failures++
		}
	}
	switch {
	case result.Messages == 0:
		return fmt.Errorf("no message got through, and %d failed", result.Failed)
	case job.Kind.Drains() && (result.Messages != int64(len(want)) || result.OffsetSum != offsetSum):
		return fmt.Errorf("it got %d messages whose offsets add up to %d; the broker has %d and %d", result.Messages, result.OffsetSum, len(want), offsetSum)
	case grown < failures:
		return fmt.Errorf("its handler failed %d messages, and the broker got only %d back", failures, grown)
	case !job.Kind.Drains() && grown < result.Messages:
		return fmt.Errorf("it counted %d messages, and the broker's offsets grew by only %d", result.Messages, grown)
	default:
		return nil
	}
}

// stored counts the messages in the topics that a job adds to.
func (c *cluster) stored(ctx context.Context, job load.Job) (int64, error) {
	if err := c.awaitFiled(ctx); err != nil {
		return 0, err
	}
	switch {
	case job.Kind == load.Timer:
		return c.MaxOffset(ctx, rocketmq.Queue{Topic: names.TimerTopic, Broker: c.brokers[0]})
	case job.FailEvery > 0:
		return c.messagesIn(ctx, scheduleTopic)
	default:
		return c.messagesIn(ctx, job.Topics...)
	}
}

// grownBy returns what a round has added to the count of stored. It waits for transactions, which count once they are committed.
func (c *cluster) grownBy(ctx context.Context, job load.Job, result load.Result, before int64) (int64, error) {
	for limit := time.Now().Add(commitLimit); ; {
		after, err := c.stored(ctx, job)
		if err != nil || job.Kind != load.Transaction || after-before >= result.Messages || time.Now().After(limit) {
			return after - before, err
		}
	}
}

// awaitFiled waits until the broker has filed all that it has stored, which also
// keeps one client's leftovers out of the next one's round.
func (c *cluster) awaitFiled(ctx context.Context) error {
	for behind := int64(1); behind > 0; {
		var info remote.RuntimeInfo
		_, err := c.CallMaster(ctx, c.brokers[0], remote.Command{Code: remote.GetBrokerRuntimeInfo}, &info)
		// A broker fails this request until it has sampled its rates once.
		if session.CodeOf(err) == remote.SystemError && time.Since(c.connected) < 10*time.Second && backoff.Sleep(ctx, 200*time.Millisecond) {
			continue
		}
		if err != nil {
			return err
		}
		behind = 0
		for _, name := range []string{"dispatchBehindBytes", "timerOffsetBehind", "sendThreadPoolQueueSize", "EndTransactionQueueSize"} {
			waiting, _ := strconv.ParseInt(info.Table[name], 10, 64)
			behind = max(behind, waiting)
		}
		backoff.Sleep(ctx, 50*time.Millisecond)
	}
	return nil
}

func (c *cluster) messagesIn(ctx context.Context, topics ...string) (count int64, err error) {
	for _, topic := range topics {
		var stats remote.TopicStats
		if _, err := c.CallMaster(ctx, c.brokers[0], remote.Command{Code: remote.GetTopicStats, Header: remote.TopicHeader{Topic: topic}}, &stats); err != nil {
			return 0, err
		}
		for _, q := range stats.Queues {
			count += q.MaxOffset
		}
	}
	return count, nil
}

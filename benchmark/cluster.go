package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const timerTopic = "rmq_sys_wheel_timer"

// cluster is the one broker that the workloads run on.
type cluster struct {
	*session.Session
	broker string
	prefix string // of this run's topics and groups
	named  int

	connected time.Time
}

func connect(ctx context.Context, namesrvAddr string) (*cluster, error) {
	s, err := session.New(rocketmq.ClientConfig{NamesrvAddr: namesrvAddr, RequestTimeout: 30 * time.Second}, session.Owner{})
	if err != nil {
		return nil, err
	}
	info, err := s.Cluster(ctx)
	if err == nil && len(info.Brokers) != 1 {
		err = fmt.Errorf("the workloads are for one broker, and the cluster has %d", len(info.Brokers))
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	c := &cluster{Session: s, prefix: "bench-" + rand.Text()[:6], connected: time.Now()}
	for c.broker = range info.Brokers {
		break
	}
	return c, nil
}

func (c *cluster) newName() string {
	c.named++
	return fmt.Sprint(c.prefix, "-", c.named)
}

func (c *cluster) createTopics(ctx context.Context, count, queues int) (topics []string, err error) {
	for range count {
		topics = append(topics, c.newName())
		if _, err := c.CallMaster(ctx, c.broker, remote.Command{Code: remote.CreateTopic, Header: remote.CreateTopicHeader{
			Topic: topics[len(topics)-1], DefaultTopic: names.AutoCreateTopic, FilterType: "SINGLE_TAG",
			ReadQueues: queues, WriteQueues: queues, Perm: remote.PermRead | remote.PermWrite,
		}}, nil); err != nil {
			return nil, err
		}
	}
	for _, topic := range topics {
		for _, err = c.LookUp(ctx, topic); errors.Is(err, rocketmq.ErrTopicNotFound) && backoff.Sleep(ctx, 50*time.Millisecond); {
			_, err = c.LookUp(ctx, topic)
		}
		if err != nil {
			return nil, err
		}
	}
	return topics, nil
}

// fill stores a job's backlog, evenly over its queues.
func (c *cluster) fill(ctx context.Context, job load.Job, queues int) error {
	p, err := producer.New(producer.Config{ClientConfig: rocketmq.ClientConfig{NamesrvAddr: job.NamesrvAddr}, SendMsgTimeout: 2 * time.Minute})
	if err != nil {
		return err
	}
	var views []*producer.Producer
	for _, topic := range job.Topics {
		for id := range queues {
			views = append(views, p.To(rocketmq.Queue{Topic: topic, Broker: c.broker, ID: id}))
		}
	}
	var failure atomic.Pointer[error]
	note := func(_ rocketmq.SendResult, err error) {
		if err != nil {
			failure.Store(new(err))
		}
	}
	messages := load.NewMessages(job)
	for n := 0; n < int(job.Backlog) && failure.Load() == nil; n++ {
		var s load.Slot
		messages.Fill(&s)
		i := n % len(views)
		note(rocketmq.SendResult{}, views[i].SendAsync(ctx, &rocketmq.Message{Topic: job.Topics[i/queues], Tag: load.Tag, Keys: s.Keys[:], Body: s.Body}, note))
	}
	if err := p.Shutdown(ctx); err != nil || failure.Load() == nil {
		return err
	}
	return *failure.Load()
}

// extent is what the broker's offsets say of some topics.
type extent struct{ messages, offsetSum int64 }

// measure waits until the broker has filed all that it has stored, which also
// keeps one client's leftovers out of the next one's round.
func (c *cluster) measure(ctx context.Context, job load.Job) (e extent, err error) {
	for behind := int64(1); behind > 0; {
		var info remote.RuntimeInfo
		_, err := c.CallMaster(ctx, c.broker, remote.Command{Code: remote.GetBrokerRuntimeInfo}, &info)
		// A broker fails this request until it has sampled its rates once.
		if session.CodeOf(err) == remote.SystemError && time.Since(c.connected) < 10*time.Second && backoff.Sleep(ctx, 200*time.Millisecond) {
			continue
		}
		if err != nil {
			return e, err
		}
		bytes, _ := strconv.ParseInt(info.Table["dispatchBehindBytes"], 10, 64)
		timers, _ := strconv.ParseInt(info.Table["timerOffsetBehind"], 10, 64)
		queued, _ := strconv.ParseInt(info.Table["sendThreadPoolQueueSize"], 10, 64)
		behind = max(bytes, timers, queued)
		backoff.Sleep(ctx, 50*time.Millisecond)
	}
	if job.Kind == load.Timer {
		e.messages, err = c.MaxOffset(ctx, rocketmq.Queue{Topic: timerTopic, Broker: c.broker})
		return e, err
	}
	for _, topic := range job.Topics {
		var stats remote.TopicStats
		if _, err := c.CallMaster(ctx, c.broker, remote.Command{Code: remote.GetTopicStats, Header: remote.TopicHeader{Topic: topic}}, &stats); err != nil {
			return e, err
		}
		for _, q := range stats.Queues {
			e.messages += q.MaxOffset
			e.offsetSum += q.MaxOffset * (q.MaxOffset - 1) / 2
		}
	}
	return e, nil
}

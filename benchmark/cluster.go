package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/relay"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// cluster is what the workloads run on. All but the idle ones need it to have one broker.
type cluster struct {
	*session.Session
	access               load.Access
	brokers, brokerAddrs []string
	prefix               string // of this run's topics and groups
	named                int

	connected time.Time
}

func connect(ctx context.Context, access load.Access) (*cluster, error) {
	cc := access.ClientConfig()
	cc.RequestTimeout = 30 * time.Second
	s, err := session.New(cc, session.Owner{})
	if err != nil {
		return nil, err
	}
	info, err := s.Cluster(ctx)
	if err == nil && len(info.Brokers) == 0 {
		err = errors.New("the cluster has no broker")
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	c := &cluster{Session: s, access: access, prefix: "bench-" + rand.Text()[:6], connected: time.Now()}
	for name, broker := range info.Brokers {
		c.brokers, c.brokerAddrs = append(c.brokers, name), append(c.brokerAddrs, broker.Addrs[remote.MasterID])
	}
	return c, nil
}

func (c *cluster) startRelay(config relay.Config) (*relay.Relay, error) {
	config.NameServer, _, _ = strings.Cut(c.access.NamesrvAddr, ";")
	config.Brokers = c.brokerAddrs
	return relay.Start(config)
}

func (c *cluster) newName() string {
	c.named++
	return fmt.Sprint(c.prefix, "-", c.named)
}

// newGroup makes a group for a round, which has committed the job's first offset.
// Java's consumer uses POP only for a group that the broker has in that mode.
func (c *cluster) newGroup(ctx context.Context, job load.Job, queues int) (string, error) {
	group := c.newName()
	var requests []remote.Command
	if job.FirstOffset > 0 {
		requests = append(requests, remote.Command{Code: remote.CreateGroup, Body: remote.Marshal(remote.DefaultGroupConfig(group))})
		for _, q := range c.queuesOf(job.Topics, queues) {
			header := remote.UpdateOffsetHeader{Group: group, Topic: q.Topic, QueueID: q.ID, Broker: q.Broker, Offset: job.FirstOffset}
			requests = append(requests, remote.Command{Code: remote.UpdateConsumerOffset, Header: header})
		}
	}
	if job.Kind == load.Pop {
		mode := remote.RequestMode{Topic: job.Topics[0], Group: group, Mode: remote.ModePop}
		requests = append(requests, remote.Command{Code: remote.SetRequestMode, Body: remote.Marshal(mode)})
	}
	for _, request := range requests {
		if _, err := c.CallMaster(ctx, c.brokers[0], request, nil); err != nil {
			return "", err
		}
	}
	return group, nil
}

// queuesOf lists the queues of topics that have so many each.
func (c *cluster) queuesOf(topics []string, each int) (queues []rocketmq.Queue) {
	for _, topic := range topics {
		for id := range each {
			queues = append(queues, rocketmq.Queue{Topic: topic, Broker: c.brokers[0], ID: id})
		}
	}
	return queues
}

// createTopics spreads each topic's queues evenly over the brokers.
func (c *cluster) createTopics(ctx context.Context, count, queues int) (topics []string, err error) {
	each := max(queues/len(c.brokers), 1)
	for range count {
		topics = append(topics, c.newName())
		for _, broker := range c.brokers {
			if _, err := c.CallMaster(ctx, broker, remote.Command{Code: remote.CreateTopic, Header: remote.CreateTopicHeader{
				Topic: topics[len(topics)-1], DefaultTopic: names.AutoCreateTopic, FilterType: "SINGLE_TAG",
				ReadQueues: each, WriteQueues: each, Perm: remote.PermRead | remote.PermWrite,
			}}, nil); err != nil {
				return nil, err
			}
		}
	}
	for _, topic := range topics {
		if err := c.awaitRoute(ctx, topic); err != nil {
			return nil, err
		}
	}
	return topics, nil
}

// awaitRoute returns once the topic's route lists every broker.
func (c *cluster) awaitRoute(ctx context.Context, topic string) error {
	for {
		route, err := c.LookUp(ctx, topic)
		if err == nil && len(route.Brokers) == len(c.brokers) || err != nil && !errors.Is(err, rocketmq.ErrTopicNotFound) {
			return err
		}
		if !backoff.Sleep(ctx, 50*time.Millisecond) {
			return ctx.Err()
		}
	}
}

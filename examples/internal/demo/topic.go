package demo

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const timeout = 10 * time.Second

// createTopic creates a topic on every master, and waits until the first name server routes to them all.
func createTopic(nameServers, topic string) error {
	nameServer, _, _ := strings.Cut(nameServers, ";")
	var cluster remote.ClusterInfo
	if err := call(nameServer, remote.GetClusterInfo, nil, &cluster); err != nil {
		return err
	}
	for _, broker := range cluster.Brokers {
		err := call(broker.Addrs[remote.MasterID], remote.CreateTopic, remote.CreateTopicHeader{
			Topic: topic, DefaultTopic: "TBW102", FilterType: "SINGLE_TAG",
			ReadQueues: Queues, WriteQueues: Queues, Perm: remote.PermRead | remote.PermWrite,
		}, nil)
		if err != nil {
			return err
		}
	}
	for start := time.Now(); time.Since(start) < timeout; time.Sleep(50 * time.Millisecond) {
		var route remote.TopicRoute
		if call(nameServer, remote.GetRoute, remote.TopicHeader{Topic: topic}, &route) == nil && len(route.Queues) == len(cluster.Brokers) {
			return nil
		}
	}
	return fmt.Errorf("the name server has no full route for the new topic %q", topic)
}

func call(addr string, code int, header, reply any) error {
	socket, err := net.DialTimeout("tcp", strings.TrimSpace(addr), timeout)
	if err != nil {
		return err
	}
	conn := remote.NewConn(socket, remote.ConnConfig{Language: remote.LanguageGo, Version: remote.ClientVersion})
	defer conn.Close()
	response, err := conn.Call(context.Background(), remote.Command{Code: code, Header: header}, timeout)
	switch {
	case err != nil:
		return err
	case response.Code != remote.Success:
		return &rocketmq.BrokerError{Code: response.Code, Remark: response.Remark, Addr: addr}
	case reply != nil:
		return remote.Unmarshal(response.Body, reply)
	default:
		return nil
	}
}

package suite_test

import (
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// These tests use raw requests only, so they show the clusters apart from our clients.

func rawSendRequest(topic string, queue int, body string) remote.Command {
	return remote.Command{Code: remote.SendMessageV2, Body: []byte(body), Header: remote.SendHeader{
		ProducerGroup: "raw", Topic: topic, QueueID: queue,
		DefaultTopic: "TBW102", DefaultTopicQueues: 4, BornTimestamp: time.Now().UnixMilli(),
	}}
}

func rawPullRequest(group, topic string) remote.Command {
	return remote.Command{Code: remote.PullMessage, Header: remote.PullHeader{
		Group: group, Topic: topic, MaxMessages: 32, SysFlag: remote.PullSubscription, Expression: "*", ExpressionType: "TAG",
	}}
}

func rawExpect(t *testing.T, what string, response remote.Command, code int) {
	t.Helper()
	if response.Code != code {
		t.Fatalf("%s: got code %d (%s), want %d", what, response.Code, response.Remark, code)
	}
}

func rawExpectStored(t *testing.T, c *testcluster.Cluster, topic string, want ...string) {
	t.Helper()
	var got []string
	for _, record := range c.Read(topic) {
		got = append(got, string(record.Body))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s holds %q, want %q", topic, got, want)
	}
}

// rawConnect connects as a client made from cc would, and passes the broker's requests to handle.
func rawConnect(t *testing.T, cc rocketmq.ClientConfig, addr string, handle func(*remote.Conn, remote.Command)) *remote.Conn {
	t.Helper()
	if cc.Dial == nil {
		cc.Dial = new(net.Dialer).DialContext
	}
	socket, err := cc.Dial(t.Context(), "tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	if cc.TLS != nil {
		config := cc.TLS.Clone()
		config.ServerName, _, _ = net.SplitHostPort(addr)
		socket = tls.Client(socket, config)
	}
	conn := remote.NewConn(socket, remote.ConnConfig{Language: remote.LanguageGo, Version: remote.ClientVersion, Handle: handle})
	t.Cleanup(conn.Close)
	return conn
}

func TestClusterStoresMessagesAndOffsets(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
		rawExpectStored(t, c, c.Name("never created/主题"))
		topic, group := c.Topic(1, "broker-b"), c.Group()
		var want []string
		for i := range 40 { // more than one pull returns
			want = append(want, strconv.Itoa(i))
			rawExpect(t, "send", c.Call("broker-b", rawSendRequest(topic, 0, want[i])), remote.Success)
		}
		c.CreateTopic(topic, 2)
		response := c.Call("broker-a", rawSendRequest(topic, 1, "added"))
		rawExpect(t, "send to an added queue", response, remote.Success)
		if is4x := response.Version < remote.Version500; is4x != c.Is4x() {
			t.Errorf("the broker's version is %d, and Is4x says %v", response.Version, c.Is4x())
		}
		rawExpectStored(t, c, topic, append([]string{"added"}, want...)...)

		rawExpect(t, "pull", c.Call("broker-b", rawPullRequest(group, topic)), remote.Success)
		commit := remote.Command{Code: remote.UpdateConsumerOffset, Header: remote.UpdateOffsetHeader{Group: group, Topic: topic, Offset: 7}}
		rawExpect(t, "commit", c.Call("broker-b", commit), remote.Success)
		if got, want := c.Committed(group, topic), (map[rocketmq.Queue]int64{{Topic: topic, Broker: "broker-b"}: 7}); !maps.Equal(got, want) {
			t.Errorf("committed %v, want %v", got, want)
		}
	})
}

func TestClusterDelaysEveryLevelByASecond(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
		topic, began := c.Topic(1), time.Now()
		request := rawSendRequest(topic, 0, "late")
		request.Fields, request.Header = remote.FieldsOf(request.Header).With("i", "DELAY\x0118\x02"), nil
		rawExpect(t, "send", c.Call("broker-a", request), remote.Success)
		c.Eventually("the delayed message", func() bool { return len(c.Read(topic)) == 1 })
		if waited := time.Since(began); waited < 990*time.Millisecond {
			t.Errorf("it came after %v", waited)
		}
	})
}

func TestClusterKeepsMessagesAcrossRestarts(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		topic := c.Topic(1)
		routed := func() (brokers []string) {
			var route remote.TopicRoute
			response := c.Call("namesrv", remote.Command{Code: remote.GetRoute, Header: remote.TopicHeader{Topic: topic}})
			if err := remote.Unmarshal(response.Body, &route); err != nil {
				t.Fatal(response.Remark, err)
			}
			for _, broker := range route.Brokers {
				brokers = append(brokers, broker.Name)
			}
			return slices.Sorted(slices.Values(brokers))
		}
		rawExpect(t, "send", c.Call("broker-a", rawSendRequest(topic, 0, "kept")), remote.Success)

		c.Kill("broker-a")
		c.Eventually("broker-a to leave the route", func() bool { return slices.Equal(routed(), []string{"broker-b"}) })
		for _, node := range []string{"broker-a", "namesrv"} {
			c.Restart(node)
			if got := routed(); !slices.Equal(got, c.Brokers()) {
				t.Errorf("after a restart of %s the route has %q", node, got)
			}
		}
		rawExpectStored(t, c, topic, "kept")
	})
}

func TestClusterFrozenNodeAnswersOnceThawed(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		topic := c.Topic(1)
		for node, request := range map[string]remote.Command{"broker-a": rawSendRequest(topic, 0, "held"), "namesrv": {Code: remote.GetClusterInfo}} {
			conn := rawConnect(t, c.ClientConfig(), c.Addr(node), nil)
			c.Freeze(node)
			answered := make(chan error, 1)
			go func() {
				_, err := conn.Call(t.Context(), request, time.Minute)
				answered <- err
			}()
			select {
			case err := <-answered:
				t.Fatalf("frozen %s ended the call: %v", node, err)
			case <-time.After(300 * time.Millisecond):
			}
			c.Thaw(node)
			if err := <-answered; err != nil {
				t.Fatal(err)
			}
		}
		rawExpectStored(t, c, topic, "held")
	})
}

func TestClusterIsRestoredAfterAnExclusiveTest(t *testing.T) {
	for _, round := range []string{"first", "second"} {
		t.Run(round, func(t *testing.T) {
			testcluster.Run(t, testcluster.Spec{Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
				topic := c.Topic(1)
				rawExpect(t, "pull by a new group", c.Call("broker-a", rawPullRequest(c.Group(), topic)), remote.PullNotFound)
				c.Configure("broker-a", "autoCreateSubscriptionGroup", "false")
				rawExpect(t, "pull by a new group", c.Call("broker-a", rawPullRequest(c.Group(), topic)), remote.GroupNotExist)
				if round == "first" {
					c.Kill("broker-a")
					c.Freeze("broker-b")
				}
			})
		})
	}
}

func TestClusterSecureAdmitsOnlyKnownClients(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Secure: true}, func(t *testing.T, c *testcluster.Cluster) {
		topic, other, group := c.Topic(1), c.Topic(1), c.Group()
		user := remote.Keys(c.User(topic, group))
		as := func(keys remote.Keys, request remote.Command) remote.Command {
			request.Keys = keys
			return c.Call("broker-a", request)
		}
		denied := remote.NoPermission
		if c.Is4x() || c.Is510() { // ACL 1.0
			denied = remote.SystemError
		}
		rawExpect(t, "send", as(user, rawSendRequest(topic, 0, "signed")), remote.Success)
		c.AwaitIndex()
		rawExpect(t, "pull", as(user, rawPullRequest(group, topic)), remote.Success)
		rawExpect(t, "another topic", as(user, rawSendRequest(other, 0, "x")), denied)
		rawExpect(t, "another group", as(user, rawPullRequest(c.Group(), topic)), denied)
		rawExpect(t, "wrong secret", as(remote.Keys{AccessKey: user.AccessKey, SecretKey: "wrong"}, rawSendRequest(topic, 0, "x")), denied)
		rawExpect(t, "unknown topic", c.Call("broker-a", rawSendRequest(c.Name("topic"), 0, "x")), remote.TopicNotExist)
		rawExpect(t, "unknown group", c.Call("broker-a", rawPullRequest(c.Name("group"), topic)), remote.GroupNotExist)
		rawExpectStored(t, c, topic, "signed")

		plain, anonymous, tapped := c.ClientConfig(), c.ClientConfig(), c.ClientConfig()
		plain.TLS = nil
		anonymous.TLS = &tls.Config{RootCAs: anonymous.TLS.RootCAs}
		for name, cc := range map[string]rocketmq.ClientConfig{"plain text": plain, "no certificate": anonymous} {
			for _, node := range []string{"namesrv", "broker-a"} {
				_, err := rawConnect(t, cc, c.Addr(node), nil).Call(t.Context(), remote.Command{Code: remote.GetClusterInfo}, time.Minute)
				if !errors.Is(err, remote.ErrConnLost) {
					t.Errorf("%s to %s: got %v, want a closed connection", name, node, err)
				}
			}
		}

		c.Tap(&tapped, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			return next(request)
		})
		request := rawSendRequest(topic, 0, "tapped")
		request.Keys = user
		if response, err := rawConnect(t, tapped, c.Addr("broker-a"), nil).Call(t.Context(), request, time.Minute); err != nil || response.Code != remote.Success {
			t.Errorf("through a tap: %v %s", err, response.Remark)
		}
	})
}

func TestClusterReplicatesToTheSlave(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Replicated: true}, func(t *testing.T, c *testcluster.Cluster) {
		topic, group := c.Topic(1), c.Group()
		send := func() remote.Command { return c.Call("broker-a", rawSendRequest(topic, 0, "copied")) }
		rawExpect(t, "send", send(), remote.Success)
		c.Eventually("the slave to serve the message", func() bool {
			return strings.Contains(string(c.Call("broker-a-slave", rawPullRequest(group, topic)).Body), "copied")
		})
		c.Freeze("broker-a-slave")
		rawExpect(t, "send with the slave frozen", send(), remote.FlushSlaveTimeout)
		c.Thaw("broker-a-slave")
		c.Eventually("replication to go on", func() bool { return send().Code == remote.Success })
	})
}

func TestClusterTapAnswersLosesAndPassesRequests(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
		topic, cc := c.Topic(1), c.ClientConfig()
		c.Tap(&cc, func(broker string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
			if string(request.Body) == "refused" {
				return remote.Command{Code: remote.SystemBusy, Remark: broker}, nil
			}
			response, err := next(request)
			if string(request.Body) == "unconfirmed" {
				err = errors.New("lost")
			}
			return response, err
		})
		notified := make(chan int, 10)
		conn := rawConnect(t, cc, c.Addr("broker-b"), func(_ *remote.Conn, request remote.Command) { notified <- request.Code })
		call := func(request remote.Command) remote.Command {
			t.Helper()
			response, err := conn.Call(t.Context(), request, time.Minute)
			if err != nil {
				t.Fatal(err)
			}
			return response
		}

		passed, refused := call(rawSendRequest(topic, 0, "passed")), call(rawSendRequest(topic, 0, "refused"))
		rawExpect(t, "passed", passed, remote.Success)
		if refused.Code != remote.SystemBusy || refused.Remark != "broker-b" || refused.Version != passed.Version {
			t.Errorf("got %+v, want the tap's refusal under version %d", refused, passed.Version)
		}

		rawExpect(t, "heartbeat", call(remote.Command{Code: remote.Heartbeat, Body: []byte(`{"clientID":"tapped","producerDataSet":[],
			"consumerDataSet":[{"groupName":"` + c.Group() + `","consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING",
			"consumeFromWhere":"CONSUME_FROM_FIRST_OFFSET","subscriptionDataSet":[]}]}`)}), remote.Success)
		c.Eventually("the broker's notice of the new member", func() bool { return len(notified) > 0 && <-notified == remote.NotifyConsumersChanged })

		if _, err := conn.Call(t.Context(), rawSendRequest(topic, 0, "unconfirmed"), time.Minute); !errors.Is(err, remote.ErrConnLost) {
			t.Errorf("got %v, want a lost connection", err)
		}
		conn = rawConnect(t, cc, c.Addr("broker-b"), nil)
		if err := conn.Send(t.Context(), rawSendRequest(topic, 0, "parting"), time.Minute); err != nil {
			t.Fatal(err)
		}
		conn.Close()
		c.Eventually("the one-way message", func() bool { return len(c.Read(topic)) > 2 })
		rawExpectStored(t, c, topic, "passed", "unconfirmed", "parting")
	})
}

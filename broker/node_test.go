package broker_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func routedBrokers(t *testing.T, cluster *broker.Cluster, nameServer string) int {
	t.Helper()
	return len(body[remote.TopicRoute](t, dial(t, cluster, nameServer).call(remote.GetRoute, remote.TopicHeader{Topic: topic}, nil)).Brokers)
}

func TestBrokerKeepsItsPortAndMessagesOverARestart(t *testing.T) {
	cluster := start(t, broker.Config{Brokers: 2})
	dial(t, cluster, "broker-a").send("kept")
	must(t, cluster.Kill("broker-a"))
	equal(t, "brokers in the route", routedBrokers(t, cluster, "namesrv"), 1)
	must(t, cluster.Restart("broker-a"))
	equal(t, "brokers in the route", routedBrokers(t, cluster, "namesrv"), 2)
	dial(t, cluster, "broker-a").wantBodies(pullHeader(topic, 0), "kept")
}

func TestFrozenBrokerLeavesTheRouteAndWorksOffItsBacklogWhenThawed(t *testing.T) {
	bubble(t, broker.Config{Brokers: 2, BrokerNotActiveTimeout: 26 * time.Second}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		must(t, cluster.Freeze("broker-a"))
		if _, err := p.try(remote.SendMessageV2, sendHeader(), []byte("late")); err == nil {
			t.Fatal("a frozen broker answered")
		}
		equal(t, "brokers in the route", routedBrokers(t, cluster, "namesrv"), 2)
		pass(time.Second)
		equal(t, "brokers in the route", routedBrokers(t, cluster, "namesrv"), 1)
		must(t, cluster.Thaw("broker-a"))
		pass(0)
		equal(t, "brokers in the route", routedBrokers(t, cluster, "namesrv"), 2)
		p.wantBodies(pullHeader(topic, 0), "late")
	})
}

func TestStopAnswersGoAwayBeforeItCloses(t *testing.T) {
	bubble(t, broker.Config{Brokers: 2, ShutdownWaitTime: time.Minute}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		go func() { _ = cluster.Stop("broker-a") }()
		pass(59 * time.Second)
		equal(t, "brokers in the route", routedBrokers(t, cluster, "namesrv"), 1)
		p.expect(remote.GoAway, remote.SendMessageV2, sendHeader(), []byte("x"))
		pass(time.Second)
		p.wantClosed()
		must(t, cluster.Restart("broker-a"))
		dial(t, cluster, "broker-a").wantBodies(pullHeader(topic, 0))
	})
}

func TestWhatEachWayOfEndingLoses(t *testing.T) {
	for name, test := range map[string]struct {
		end       func(*broker.Cluster, string) error
		flush     broker.FlushType
		messages  []string
		committed int64
	}{
		"stop":             {(*broker.Cluster).Stop, broker.AsyncFlush, []string{"old", "new"}, 2},
		"kill":             {(*broker.Cluster).Kill, broker.AsyncFlush, []string{"old", "new"}, 1},
		"crash":            {(*broker.Cluster).Crash, broker.AsyncFlush, []string{"old"}, 1},
		"crash, SyncFlush": {(*broker.Cluster).Crash, broker.SyncFlush, []string{"old", "new"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			config := broker.Config{FlushDiskType: test.flush, FlushIntervalCommitLog: time.Minute, FlushConsumerOffsetInterval: time.Minute}
			bubble(t, config, func(t *testing.T, cluster *broker.Cluster, p *peer) {
				p.send("old")
				p.commit(1)
				pass(time.Minute)
				p.send("new")
				p.commit(2)
				pass(58 * time.Second)
				must(t, test.end(cluster, "broker-a"))
				must(t, cluster.Restart("broker-a"))
				p = dial(t, cluster, "broker-a")
				p.wantBodies(pullHeader(topic, 0), test.messages...)
				equal(t, "committed offset", p.committed(), test.committed)
			})
		})
	}
}

func TestCrashRedoesTheTimersWhoseDeliveryItLost(t *testing.T) {
	bubble(t, broker.Config{}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		p.send("flushed", remote.PropDelayLevel, "1")
		pass(time.Second)
		p.send("unflushed", remote.PropDelayLevel, "1")
		must(t, cluster.Crash("broker-a"))
		must(t, cluster.Restart("broker-a"))
		pass(time.Minute)
		dial(t, cluster, "broker-a").wantBodies(pullHeader(topic, 0), "flushed")
	})
}

func TestEachNameServerHasTheRoutes(t *testing.T) {
	bubble(t, broker.Config{NameServers: 2}, func(t *testing.T, cluster *broker.Cluster, _ *peer) {
		must(t, cluster.Kill("namesrv"))
		name, err := cluster.AddBroker()
		must(t, err)
		equal(t, "name", name, "broker-b")
		must(t, cluster.CreateTopic(topic, 1, name))
		equal(t, "brokers in the route", routedBrokers(t, cluster, "namesrv-2"), 2)
		must(t, cluster.Restart("namesrv"))
		equal(t, "brokers in the route", routedBrokers(t, cluster, "namesrv"), 2)

		web := http.Client{Transport: &http.Transport{DialContext: cluster.ClientConfig().Dial}}
		response, err := web.Get(cluster.NamesrvURL())
		must(t, err)
		defer response.Body.Close()
		list, err := io.ReadAll(response.Body)
		must(t, err)
		equal(t, "nsaddr", string(list), cluster.Addr("namesrv")+";"+cluster.Addr("namesrv-2")+"\n")
	})
}

func TestFixedNamesAndPortsAndTheVIPPort(t *testing.T) {
	config := broker.Config{Brokers: 2, BrokerName: "broker-b", ClusterName: "Dev", NamesrvPort: 9876, ListenPort: 10921}
	bubble(t, config, func(t *testing.T, cluster *broker.Cluster, _ *peer) {
		equal(t, "name server", cluster.NamesrvAddr(), "127.0.0.1:9876")
		info := body[remote.ClusterInfo](t, dial(t, cluster, "namesrv").call(remote.GetClusterInfo, nil, nil))
		equal(t, "brokers", fmt.Sprint(info.Clusters), "map[Dev:[broker-a broker-b]]")
		equal(t, "address", info.Brokers["broker-b"].Addrs[0], "127.0.0.1:10921")
		vip := over(t, socket(t, cluster, "127.0.0.1:10919"))
		vip.send("x")
		vip.expect(remote.NotSupported, remote.PullMessage, pullHeader(topic, 0), nil)
	})
}

func TestIdleConnectionIsClosed(t *testing.T) {
	bubble(t, broker.Config{}, func(_ *testing.T, _ *broker.Cluster, p *peer) {
		pass(119 * time.Second)
		p.send("x")
		pass(2 * time.Minute)
		p.wantClosed()
	})
}

func TestMisuseIsAnErrorThatNamesTheCause(t *testing.T) {
	cluster := start(t, broker.Config{InMemory: true})
	wantError(t, cluster.Kill("broker-z"), `no "broker-z", only ["namesrv" "broker-a"]`)
	wantError(t, cluster.CreateTopic("no good", 1), "no good")
	wantError(t, cluster.CreateTopic("TBW102", 1), "system topic")
	wantError(t, cluster.CreateTopic("t", 0), "queuesPerBroker")
	wantError(t, cluster.CreateTopic("t", 1, "namesrv"), "namesrv")
	wantError(t, cluster.CreateGroup(""), "Group")
	wantError(t, cluster.AddUser(broker.User{AccessKey: "a", SecretKey: "b"}), "ACL is off")
	wantError(t, cluster.Set("namesrv", "slaveTimeout", "1"), "not a broker")
	wantError(t, cluster.Set("broker-a", "listenPort", "1000"), "cannot change")
	cluster.Close()
	wantError(t, cluster.Restart("broker-a"), broker.ErrClosed.Error())
}

func TestHundredClustersDoNotMeet(t *testing.T) {
	var clusters [100]*broker.Cluster
	var all errgroup.Group
	for i := range clusters {
		all.Go(func() (err error) {
			if clusters[i], err = broker.Start(broker.Config{Brokers: 2}); err != nil {
				return err
			}
			t.Cleanup(clusters[i].Close)
			// While its broker is down, no other cluster may get that port.
			return errors.Join(clusters[i].CreateTopic(topic, 1), clusters[i].Kill("broker-a"))
		})
	}
	must(t, all.Wait())
	for i, cluster := range clusters {
		must(t, cluster.Restart("broker-a"))
		dial(t, cluster, "broker-a").send(fmt.Sprint(i))
	}
	for i, cluster := range clusters {
		dial(t, cluster, "broker-a").wantBodies(pullHeader(topic, 0), fmt.Sprint(i))
	}
}

// BenchmarkStart starts and closes a name server and two brokers.
func BenchmarkStart(b *testing.B) {
	for name, inMemory := range map[string]bool{"sockets": false, "memory": true} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				cluster, err := broker.Start(broker.Config{Brokers: 2, InMemory: inMemory})
				must(b, err)
				cluster.Close()
			}
		})
	}
}

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m,
		goleak.IgnoreAnyFunction("github.com/panjf2000/ants/v2.(*poolCommon).purgeStaleWorkers"),
		goleak.IgnoreAnyFunction("github.com/panjf2000/ants/v2.(*poolCommon).ticktock"))
}

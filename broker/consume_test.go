package broker_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestPullIsCappedByCountAndBytes(t *testing.T) {
	for size, want := range map[int]int{1 << 10: 32, 10_000: 25, 100_000: 2, 300_000: 1} {
		bubble(t, broker.Config{}, func(t *testing.T, _ *broker.Cluster, p *peer) {
			for range 40 {
				p.send(strings.Repeat("x", size))
			}
			equal(t, fmt.Sprint("records of ", size), len(p.records(pullHeader(topic, 0))), want)
		})
	}
}

func TestHeldPullWakesForAMatchAndDelaysNoOtherReply(t *testing.T) {
	bubble(t, broker.Config{}, func(t *testing.T, _ *broker.Cluster, p *peer) {
		h, start := pullHeader(topic, 0), time.Now()
		h.SysFlag, h.SuspendMillis, h.Expression = h.SysFlag|remote.PullSuspend, 15_000, "Aa || 已支付"
		p.expect(remote.PullNotFound, remote.PullMessage, h, nil)
		var sender sync.WaitGroup
		defer sender.Wait() // the pull may be answered before the send that woke it
		sender.Go(func() {
			time.Sleep(time.Second)
			p.send("other tag", remote.PropTags, "x")
			time.Sleep(time.Second)
			p.send("same hash", remote.PropTags, "BB")
		})
		p.wantBodies(h, "same hash")
		equal(t, "wait", time.Since(start), 17*time.Second)
	})
}

func TestSQL92NeedsItsSetting(t *testing.T) {
	h := pullHeader(topic, 0)
	h.ExpressionType, h.Expression = remote.ExpressionSQL92, "n > 1"
	bad := remote.FilterCheck{Subscription: remote.Subscription{ExpressionType: remote.ExpressionSQL92, Expression: "n >"}}
	bubble(t, broker.Config{}, func(_ *testing.T, _ *broker.Cluster, p *peer) {
		p.expect(remote.SystemError, remote.CheckClientConfig, nil, bad)
		p.expect(remote.SystemError, remote.PullMessage, h, nil)
	})
	bubble(t, broker.Config{EnablePropertyFilter: true}, func(_ *testing.T, _ *broker.Cluster, p *peer) {
		p.expect(remote.SubscriptionParseFailed, remote.CheckClientConfig, nil, bad)
		p.send("one", "n", "1")
		p.send("two", "n", "2")
		p.wantBodies(h, "two")
		h.Expression = "n >"
		p.wantBodies(h, "one", "two")
	})
}

func TestRetentionByAgeAndSizeMovesTheMinimumOffset(t *testing.T) {
	bubble(t, broker.Config{FileReservedTime: time.Minute, MaxStoreBytes: 25_000}, func(t *testing.T, _ *broker.Cluster, p *peer) {
		minimum := func() int64 {
			return fields[remote.PullReply](t, p.expect(remote.PullOffsetMoved, remote.PullMessage, pullHeader(topic, 0), nil)).NextOffset
		}
		for range 5 {
			p.send(strings.Repeat("x", 10_000))
		}
		equal(t, "minimum by size", minimum(), 3)
		pass(time.Minute)
		equal(t, "minimum by age", minimum(), 5)
	})
}

func TestSlaveServesWhatItHasAndGetsTheSlowReaders(t *testing.T) {
	bubble(t, broker.Config{Slaves: true, SlaveReadEnable: true, PageCacheBytes: 1000}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		suggested := func(offset int64) int64 {
			return fields[remote.PullReply](t, p.call(remote.PullMessage, pullHeader(topic, offset), nil)).SuggestedBrokerID
		}
		for range 20 {
			p.send("x")
		}
		equal(t, "replica for a slow reader", suggested(0), 1)
		equal(t, "records for a slow reader", len(p.records(pullHeader(topic, 0))), 8)
		equal(t, "replica for a quick reader", suggested(19), 0)

		release, err := cluster.HoldReplication("broker-a")
		must(t, err)
		p.send("late")
		slave := dial(t, cluster, "broker-a-slave")
		slave.expect(remote.PullRetryImmediately, remote.PullMessage, pullHeader(topic, 21), nil)
		release()
		must(t, cluster.Kill("broker-a"))
		equal(t, "brokers in the route", routedBrokers(t, cluster, "namesrv"), 1)
		slave.wantBodies(pullHeader(topic, 20), "late")
		must(t, cluster.Set("broker-a-slave", "slaveReadEnable", "false"))
		slave.expect(remote.SystemBusy, remote.PullMessage, pullHeader(topic, 20), nil)
	})
}

func TestGroupWithNoOffsetIsToldZeroOnAYoungQueue(t *testing.T) {
	strict := remote.QueryOffsetHeader{Group: group, Topic: topic, ZeroIfNotFound: new(false)}
	for version, code := range map[broker.Version]int{broker.V5: remote.QueryNotFound, broker.V4: remote.Success} {
		bubble(t, broker.Config{Version: version}, func(t *testing.T, _ *broker.Cluster, p *peer) {
			p.send("x")
			equal(t, "offset", p.committed(), 0)
			p.expect(code, remote.QueryConsumerOffset, strict, nil)
			p.commit(9)
			p.commit(3)
			equal(t, "the last commit", p.committed(), 3)
			equal(t, "all offsets", string(p.call(remote.GetAllConsumerOffset, nil, nil).Body), `{"offsetTable":{"orders@billing":{0:3}}}`)
		})
	}
}

func TestMembersAreConnectionsAndShareOneTable(t *testing.T) {
	bubble(t, broker.Config{}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		header := remote.GroupHeader{Group: group}
		members := func() int {
			return len(body[remote.ConsumerList](t, p.call(remote.GetConsumerList, header, nil)).ClientIDs)
		}
		p.expect(remote.SystemError, remote.GetConsumerList, header, nil)
		twin := dial(t, cluster, "broker-a")
		p.join("id", remote.Subscription{Topic: topic, Expression: "new", Version: 2}, remote.Subscription{Topic: "other"})
		twin.join("id", remote.Subscription{Topic: topic, Expression: "old", Version: 1})
		equal(t, "members", members(), 2)
		equal(t, "notices", len(p.pushed(remote.NotifyConsumersChanged)), 2)
		table := body[remote.ConsumerConnections](t, p.call(remote.GetConsumerConns, header, nil)).Subscriptions
		equal(t, "topics", len(table), 1)
		equal(t, "filter", table[topic].Expression, "new")

		twin.conn.Close()
		equal(t, "notices", len(p.pushed(remote.NotifyConsumersChanged)), 1)
		pass(119 * time.Second)
		equal(t, "members", members(), 1)
		pass(time.Second) // with no heartbeat
		p.wantClosed()
	})
}

func TestLockOutlivesItsConnectionUntilItExpires(t *testing.T) {
	bubble(t, broker.Config{LockMaxLiveTime: 3 * time.Second}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		request := func(id string) remote.LockRequest {
			return remote.LockRequest{Group: group, ClientID: id, Queues: []remote.MessageQueue{{Topic: topic}}}
		}
		granted := func(p *peer, id string) bool {
			return len(body[remote.LockReply](t, p.call(remote.LockQueues, nil, request(id))).Granted) == 1
		}
		owner := dial(t, cluster, "broker-a")
		equal(t, "first", granted(owner, "owner"), true)
		owner.conn.Close()
		pass(3 * time.Second)
		p.call(remote.UnlockQueues, nil, request("rival"))
		equal(t, "while it lasts", granted(p, "rival"), false)
		pass(1)
		equal(t, "once expired", granted(p, "rival"), true)
	})
}

func TestResetReachesTheNextPullOrElseTheMembers(t *testing.T) {
	reset := remote.ResetOffsetHeader{Topic: topic, Group: group, Timestamp: 1, Force: true}
	bubble(t, broker.Config{}, func(t *testing.T, _ *broker.Cluster, p *peer) {
		p.send("x")
		p.commit(1)
		p.call(remote.InvokeResetOffset, reset, nil)
		p.commit(1)
		equal(t, "offset", p.committed(), 0)
		p.expect(remote.PullOffsetMoved, remote.PullMessage, pullHeader(topic, 1), nil)
		p.expect(remote.PullNotFound, remote.PullMessage, pullHeader(topic, 1), nil)
	})
	for _, config := range []broker.Config{{Version: broker.V4}, {ClientSideResetOffset: true}} {
		bubble(t, config, func(t *testing.T, cluster *broker.Cluster, p *peer) {
			must(t, cluster.CreateTopic(topic, 1))
			p.send("x")
			p.commit(1)
			p.expect(remote.ConsumerNotOnline, remote.InvokeResetOffset, reset, nil)
			p.join("id")
			p.call(remote.InvokeResetOffset, reset, nil)
			equal(t, "told", fmt.Sprint(body[remote.OffsetTable](t, p.pushed(remote.ResetConsumerOffset)[0]).Offsets), "map[{orders broker-a 0}:0]")
			equal(t, "offset", p.committed(), 1)
		})
	}
}

func TestRelayPassesAnAnswerOnUnreadOrTimesOut(t *testing.T) {
	bubble(t, broker.Config{}, func(t *testing.T, cluster *broker.Cluster, p *peer) {
		member, h := dial(t, cluster, "broker-a"), remote.RunningInfoHeader{Group: group, ClientID: "id"}
		member.join("id")
		go member.answer(remote.GetRunningInfo, "not JSON")
		equal(t, "answer", string(p.call(remote.GetRunningInfo, h, nil).Body), "not JSON")
		p.expect(remote.ConsumeTimeout, remote.GetRunningInfo, h, nil)
	})
}

func TestMessagesAreFoundByKeyAndByEitherID(t *testing.T) {
	bubble(t, broker.Config{}, func(t *testing.T, _ *broker.Cluster, p *peer) {
		p.send("k2", remote.PropKeys, "k22")
		_, offset, err := remote.ParseOffsetID(p.send("wanted", remote.PropKeys, "k1 k2", remote.PropUniqueID, "ID").OffsetIDs)
		must(t, err)
		query := remote.QueryMessageHeader{Topic: topic, Key: "k2", Max: 10, End: time.Now().UnixMilli()}
		byKey := p.call(remote.QueryMessage, query, nil)
		query.Key = "ID"
		for _, response := range []remote.Command{byKey, p.call(remote.QueryMessage, query, nil), p.call(remote.ViewMessage, remote.ViewMessageHeader{CommitLogOffset: offset}, nil)} {
			records, err := remote.DecodeRecords(response.Body)
			must(t, err)
			equal(t, "found", fmt.Sprint(len(records), " ", string(records[0].Body)), "1 wanted")
		}
		query.End--
		p.expect(remote.QueryNotFound, remote.QueryMessage, query, nil)
	})
}

func TestRatesCoverTheLastMinute(t *testing.T) {
	bubble(t, broker.Config{}, func(t *testing.T, _ *broker.Cluster, p *peer) {
		for range 120 {
			p.send("x")
			pass(time.Second)
		}
		p.records(pullHeader(topic, 90))
		stats := body[remote.BrokerStats](t, p.call(remote.ViewBrokerStats, remote.BrokerStatsHeader{Name: "TOPIC_PUT_NUMS", Key: topic}, nil))
		equal(t, "minute", stats.Minute, remote.StatsSpan{Sum: 60, TPS: 1})
		equal(t, "hour", stats.Hour.Sum, 120)
		equal(t, "consume TPS", body[remote.ConsumeStats](t, p.call(remote.GetConsumeStats, remote.ConsumeStatsHeader{Group: group, Topic: topic}, nil)).TPS, 0.5)
		p.commit(100)
		equal(t, "lag of all groups", body[struct{ TotalDiff int }](t, p.call(remote.GetAllConsumeStats, nil, nil)).TotalDiff, 20)
		table := body[remote.RuntimeInfo](t, p.call(remote.GetBrokerRuntimeInfo, nil, nil)).Table
		equal(t, "putTps", table["putTps"], "1.00 1.00 0.20")
		equal(t, "read", table["msgGetTotalTodayNow"], "30")
	})
}

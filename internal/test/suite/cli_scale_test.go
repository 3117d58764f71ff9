package suite_test

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// scaleEnv is how many topics and groups to fill the cluster with. Unset skips the test on a real one.
const scaleEnv = "ROCKETMQ_TEST_SCALE"

// The smaller cluster fills one page of the console. The dead letters are the same in both.
const smallScale, groupsWithDeadLetters = 50, 20

// listingCost is what one command or page took.
type listingCost struct {
	requests int64
	took     time.Duration
}

func TestListsCostNoMoreRequestsThanTheyShow(t *testing.T) {
	scale := 4 * smallScale
	if text := os.Getenv(scaleEnv); text != "" {
		if scale, _ = strconv.Atoi(strings.TrimSpace(text)); scale <= smallScale {
			t.Fatalf("%s must be a number above %d", scaleEnv, smallScale)
		}
	} else if os.Getenv(testcluster.VersionEnv) != "" {
		t.Skipf("set %s=1000 to fill a real cluster", scaleEnv)
	}
	listings := []struct {
		what      string // a command or, with a slash, a page
		shows     string
		listsEach bool // it has a row for each topic or group
	}{
		{"cluster", "broker-b", false},
		{"topic list", "topic-0049", true},
		{"topic list --all", "topic-0049", false},
		{"topic show topic-0007", "group-0007", false},
		{"group list", "group-0049", true},
		{"group show group-0007", "topic-0007", false},
		{"message browse topic-0007", "filler", false},
		{"message find order --topic topic-0007", "filler", false},
		{"dlq list group-0007", "filler", false},
		{"__complete topic show t", "topic-0049", false},
		{"__complete group show g", "group-0049", false},
		{"/", "broker-b", false},
		{"/topics", "topic-0049", false},
		{"/topics/show?name=topic-0007", "group-0007", false},
		{"/groups", "group-0049", false},
		{"/groups?sort=lag", "group-00", false},
		{"/groups/show?name=group-0007", "topic-0007", false},
		{"/messages?topic=topic-0007", "filler", false},
		{"/dead-letters", "group-0019", false},
		{"/dead-letters?group=group-0007", "filler", false},
	}
	testcluster.Run(t, testcluster.Spec{Sockets: true, Exclusive: true}, func(t *testing.T, c *testcluster.Cluster) {
		if c.Is4x() && !c.IsReal() {
			t.Skip("once is enough for a test of this size")
		}
		var requests, groupTables atomic.Int64
		sh := shell{t: t, env: []string{"NAMESRV_ADDR=" + c.Relay(func(_ string, request remote.Command, next passOn) (remote.Command, error) {
			if request.Code != remote.Heartbeat { // it asks for a broker's version, once or as often as calls race to
				requests.Add(1)
			}
			if request.Code == remote.GetAllGroupConfig {
				defer groupTables.Add(1)
			}
			return next(request)
		})}}
		web := sh.serve("console", "--sample=1h")
		c.Eventually("the console to take its first sample", func() bool { return groupTables.Load() >= int64(len(c.Brokers())) })

		measure := func() (costs []listingCost) {
			for _, l := range listings {
				before, began := requests.Load(), time.Now()
				if strings.HasPrefix(l.what, "/") {
					sh.shows(web.visit(http.StatusOK, visit{path: l.what}), l.shows)
				} else {
					sh.shows(sh.run(strings.Fields(l.what)...), l.shows)
				}
				costs = append(costs, listingCost{requests.Load() - before, time.Since(began).Round(time.Millisecond)})
			}
			return costs
		}
		fillCluster(t, c, 0, smallScale)
		small := measure()
		fillCluster(t, c, smallScale, scale)
		large := measure()

		table := tabwriter.NewWriter(t.Output(), 0, 0, 2, ' ', 0)
		fmt.Fprintf(table, "topics and groups\t%d: requests\ttime\t%d: requests\ttime\n", smallScale, scale)
		for i, l := range listings {
			fmt.Fprintf(table, "%s\t%d\t%v\t%d\t%v\n", l.what, small[i].requests, small[i].took, large[i].requests, large[i].took)
			limit := small[i].requests + int64(scale/1000*len(c.Brokers())) // a table takes a request for each 2,000 entries
			if l.listsEach {
				limit = small[i].requests * int64(scale) / smallScale
			} else if l.what == "cluster" || l.what == "/" {
				// They ask what tools have read: of every topic while there are at most 128, and else of a few.
				limit = int64(20 * len(c.Brokers()))
				if scale <= 128 {
					limit += int64(128 * len(c.Brokers()))
				}
			}
			if large[i].requests > limit || small[i].requests == 0 {
				t.Errorf("%s: %d requests with %d topics and groups, and %d with %d", l.what, small[i].requests, smallScale, large[i].requests, scale)
			}
		}
		_ = table.Flush()
	})
}

// fillCluster adds numbered topics with four queues and a message on each broker, and for each a group that has not read it yet.
func fillCluster(t *testing.T, c *testcluster.Cluster, from, to int) {
	for _, broker := range c.Brokers() {
		call := func(code int, header any, body []byte) {
			if response := c.Call(broker, remote.Command{Code: code, Header: header, Body: body}); response.Code != remote.Success {
				t.Fatalf("request %d: %d %s", code, response.Code, response.Remark)
			}
		}
		fill := func(topic string, queues int) {
			call(remote.CreateTopic, remote.CreateTopicHeader{
				Topic: topic, DefaultTopic: "TBW102", FilterType: "SINGLE_TAG", ReadQueues: queues, WriteQueues: queues, Perm: remote.PermRead | remote.PermWrite,
			}, nil)
			call(remote.SendMessageV2, remote.SendHeader{
				ProducerGroup: "filler", Topic: topic, DefaultTopic: "TBW102", BornTimestamp: time.Now().UnixMilli(),
				Properties: remote.Properties("").With(remote.PropKeys, "order"),
			}, []byte("filler"))
		}
		for i := from; i < to; i++ {
			topic, group := fmt.Sprintf("topic-%04d", i), fmt.Sprintf("group-%04d", i)
			fill(topic, 4)
			call(remote.CreateGroup, nil, remote.Marshal(remote.DefaultGroupConfig(group)))
			call(remote.UpdateConsumerOffset, remote.UpdateOffsetHeader{Group: group, Topic: topic}, nil)
			if i < groupsWithDeadLetters {
				fill("%DLQ%"+group, 1)
			}
		}
	}
	c.CreateTopic(fmt.Sprintf("topic-%04d", to-1), 4) // it waits for the route
	c.AwaitIndex()
}

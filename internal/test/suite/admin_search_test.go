package suite_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// onEachIndex runs a test on the file index and on the RocksDB one. A real cluster has the one that the environment chooses.
func onEachIndex(t *testing.T, test func(t *testing.T, d *desk)) {
	t.Parallel()
	t.Run("default", func(t *testing.T) { atDesk(t, 2, test) })
	if os.Getenv(testcluster.VersionEnv) == "" {
		t.Run("RocksDB", func(t *testing.T) {
			testcluster.Run(t, testcluster.Spec{Embedded: withRocksDBIndex}, func(t *testing.T, c *testcluster.Cluster) { test(t, newDesk(t, c, 2)) })
		})
	}
}

func withRocksDBIndex(c *broker.Config) { c.IndexRocksDBEnable, c.DisableIndexFileRead = true, true }

// awaitIndexed waits for all that was sent to be in the index. RocksDB takes it in on a thread of its own.
func (d *desk) awaitIndexed() {
	d.t.Helper()
	marker := d.Name("marker")
	d.sendTo(d.queue(0), 1, withKey(marker))
	d.Eventually("the index", func() bool {
		found, _ := d.admin.FindByKey(d.ctx, d.topic, marker)
		return len(found) == 1
	})
}

func TestAdminFindsAllOfACrowdUnderOneKey(t *testing.T) {
	onEachIndex(t, func(t *testing.T, d *desk) {
		sent := map[string][]string{}
		keys := []string{"order", "ann@shop", "ann"} // a RocksDB index joins its parts with @
		for _, key := range keys {
			sent[key] = slices.Concat(d.sendTo(d.queue(0), 140, withKey(key)), d.sendTo(d.queue(1), 10, withKey(key)))
		}
		d.awaitIndexed()
		withoutSettings := d.tapped(admin.Config{}, func(_ string, request remote.Command, next passOn) (remote.Command, error) {
			if request.Code == remote.GetBrokerConfig || request.Code == remote.GetTopicConfig {
				return remote.Command{Code: remote.NoPermission}, nil
			}
			return next(request)
		})
		for _, a := range []*admin.Admin{d.admin, withoutSettings} {
			for _, key := range keys {
				found, err := a.FindByKey(d.ctx, d.topic, key)
				d.must(err)
				d.wantInOrder(key, found, sent[key])
			}
		}

		// Queues that cannot be read cannot make up for the index.
		d.reshape("broker-a", 2, 2, remote.PermWrite)
		found, err := d.admin.FindByKey(d.ctx, d.topic, "ann@shop")
		if len(found) < 64 || len(found) < 150 != (err != nil) {
			t.Errorf("%d found, %v", len(found), err)
		} else if err != nil {
			d.wantIncomplete("the search", err, "the index gives out only 64")
		}
	})
}

func TestAdminSaysThatAKeyHasMoreThanMaxMatches(t *testing.T) {
	onEachIndex(t, func(t *testing.T, d *desk) {
		sent := d.sendTo(d.queue(0), admin.MaxMatches, withKey("order"))
		d.awaitIndexed()
		found, err := d.admin.FindByKey(d.ctx, d.topic, "order")
		d.must(err)
		d.wantInOrder("at the limit", found, sent)

		sent = append(sent, d.sendTo(d.queue(0), 100, withKey("order"))...)
		d.awaitIndexed()
		found, err = d.admin.FindByKey(d.ctx, d.topic, "order")
		d.wantInOrder("past the limit", found, sent[100:])
		d.wantIncomplete("the search", err, "more than 1024")
	})
}

func TestAdminFindsMessagesThatAddUpToMoreThanAFrame(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		var sent []string
		for range 16 { // a busy broker would not store them all within one send's timeout
			sent = append(sent, d.sendTo(d.queue(0), 4, withKey("large"), func(_ int, m *rocketmq.Message) {
				m.Body = make([]byte, 300<<10)
				_, _ = rand.Read(m.Body) // so that it does not compress
			})...)
		}
		d.awaitIndexed()
		found, err := d.admin.FindByKey(d.ctx, d.topic, "large")
		if err != nil || !slices.Equal(slices.Sorted(slices.Values(storedBodies(found))), slices.Sorted(slices.Values(sent))) {
			t.Errorf("%d found, %v", len(found), err)
		}
	})
}

func TestAdminSearchesARocksDBIndexPastItsQueryDays(t *testing.T) {
	const day = 24 * time.Hour
	spec := testcluster.Spec{Embedded: func(c *broker.Config) {
		withRocksDBIndex(c)
		c.FileReservedTime = 30 * day
	}}
	testcluster.Run(t, spec, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 1)
		var sent []string
		for _, age := range []time.Duration{20 * day, 7 * day, 0} {
			d.must(c.Embedded().SetClockOffset("broker-a", -age))
			sent = append(sent, d.sendTo(d.queue(0), 1, withKey("order"))...)
		}
		found, err := d.admin.FindByKey(d.ctx, d.topic, "order")
		d.must(err)
		d.wantInOrder("found", found, sent)
	})
}

func TestAdminFollowsWhatABrokerSaysOfItsIndex(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		sent := d.sendTo(d.queue(0), 20, withKey("order"))
		d.awaitIndexed()
		for setting, pageSize := range map[string]string{"maxMsgsNumBatch=8": "8", "messageIndexEnable=false": ""} {
			a := d.tapped(admin.Config{}, func(_ string, request remote.Command, next passOn) (remote.Command, error) {
				switch {
				case request.Code == remote.GetBrokerConfig:
					return remote.Command{Body: []byte(setting)}, nil
				case request.Code == remote.QueryMessage && pageSize == "":
					return remote.Command{Code: remote.QueryNotFound}, nil
				case request.Code == remote.QueryMessage:
					request.Fields = request.Fields.With("maxNum", pageSize)
				}
				return next(request)
			})
			found, err := a.FindByKey(d.ctx, d.topic, "order")
			d.must(err)
			d.wantInOrder(setting, found, sent)
		}
	})
}

// sendJavaBatch sends five messages as Java's producer does, with an id for each and one for the batch.
func (d *desk) sendJavaBatch(batchID string) (bodies []string) {
	d.t.Helper()
	var entries []byte
	for i := range 5 {
		id := fmt.Sprintf("%s%d", batchID, i)
		properties := remote.Properties("").With(remote.PropUniqueID, id).With(remote.PropKeys, "all key-"+id).With(remote.PropTags, "tag-"+id)
		entries, bodies = remote.AppendBatchEntry(entries, 0, []byte(id), []byte(properties)), append(bodies, id)
	}
	d.sendRawBatch(batchID, entries)
	d.AwaitIndex()
	return bodies
}

func (d *desk) sendRawBatch(batchID string, entries []byte) {
	d.t.Helper()
	response := d.Call("broker-a", remote.Command{Code: remote.SendBatchMessage, Body: entries, Header: remote.SendHeader{
		ProducerGroup: "java", Topic: d.topic, DefaultTopic: "TBW102", BornTimestamp: time.Now().UnixMilli(), Batch: true,
		Properties: remote.Properties("").With(remote.PropUniqueID, batchID).With(remote.PropWait, "true"),
	}})
	if response.Code != remote.Success {
		d.t.Fatalf("the batch: %d %s", response.Code, response.Remark)
	}
}

func TestAdminShowsEachMessageOfAStoredBatch(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{}, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 0)
		d.topic = c.BatchTopic(2, "broker-a")
		before := d.moment()
		first := d.sendJavaBatch("AA")
		between := d.moment()
		second := d.sendJavaBatch("BB")
		after := d.moment()
		if records := c.Read(d.topic); len(records) != 2 {
			t.Fatalf("the broker made %d records of the two batches", len(records))
		}

		browse := func(span admin.Span) []*admin.Message { return d.all(d.admin.Browse(d.ctx, d.topic, span)) }
		all := browse(admin.Span{})
		d.wantInOrder("all", all, first, second)
		for i, m := range all {
			if m.ID != string(m.Body) || m.Tag != "tag-"+m.ID || m.QueueOffset != int64(i) {
				t.Errorf("message %d: %+v", i, m)
			}
		}
		d.wantInOrder("from before", browse(admin.Span{From: before}), first, second)
		d.wantInOrder("from between", browse(admin.Span{From: between}), second)
		d.wantInOrder("from the last", browse(admin.Span{From: all[9].StoreTime}), second)
		d.wantInOrder("from after", browse(admin.Span{From: after}))
		d.wantInOrder("up to after", browse(admin.Span{To: after}), first, second)
		d.wantInOrder("the newest", browse(admin.Span{Newest: 7}), first[3:], second)
		d.wantInOrder("forward", d.pageOn(d.page(admin.PageQuery{From: before, Size: 3}), false, 3, func() {}), first, second)
		d.wantInOrder("backward", d.pageOn(d.page(admin.PageQuery{Size: 3}), true, 3, func() {}), first, second)

		find := func(found []*admin.Message, err error) []*admin.Message {
			d.must(err)
			return found
		}
		d.wantInOrder("by a key of all", find(d.admin.FindByKey(d.ctx, d.topic, "all")), first, second)
		d.wantInOrder("by the key of one", find(d.admin.FindByKey(d.ctx, "", "key-AA3")), first[3:4])
		d.wantInOrder("by the id of one", find(d.admin.FindByID(d.ctx, d.topic, "bb2")), second[2:3])
		d.wantInOrder("by the batch's id", d.findByID(d.topic, "BB"), second)
		d.wantInOrder("by offset id", find(d.admin.FindByID(d.ctx, d.topic, all[0].OffsetMsgID)), first)

		ctx, cancel := context.WithTimeout(d.ctx, time.Minute)
		defer cancel()
		var followed []*admin.Message
		var third []string
		for m, err := range d.admin.Follow(ctx, d.topic, between) {
			d.must(err)
			if followed = append(followed, m); len(followed) == 1 {
				third = d.sendJavaBatch("CC")
			} else if len(followed) == 10 {
				break
			}
		}
		d.wantInOrder("followed", followed, second, third)
	})
}

func TestAdminSaysThatItStoppedReadingBatches(t *testing.T) {
	testcluster.Run(t, testcluster.Spec{Embedded: func(*broker.Config) {}}, func(t *testing.T, c *testcluster.Cluster) {
		d := newDesk(t, c, 0)
		d.topic = c.BatchTopic(1, "broker-a")
		d.sendJavaBatch("AA")
		filler := []byte(strings.Repeat(string(remote.AppendBatchEntry(nil, 0, []byte("x"), nil)), 32))
		for range 2048 {
			d.sendRawBatch("FF", filler)
		}
		_, err := d.admin.FindByKey(d.ctx, d.topic, "all")
		d.wantIncomplete("by key", err, "the search stopped after 65536 messages")
		if _, err := d.admin.FindByID(d.ctx, d.topic, "AA1"); errors.Is(err, admin.ErrMessageNotFound) || !errors.Is(err, admin.ErrIncomplete) {
			t.Errorf("by id: %v", err)
		}
	})
}

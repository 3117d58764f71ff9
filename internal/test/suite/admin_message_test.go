package suite_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestAdminFindsAMessageByKeyAndByEitherID(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		key, body := d.Name("key"), strings.Repeat("compressed ", 1000)
		d.sendTo(d.queue(0), 1, func(_ int, m *rocketmq.Message) { m.Keys = []string{key + "BB"} }) // its hash equals that of "Aa"
		sent, err := d.producer.To(d.queueOnB(0)).Send(d.ctx, &rocketmq.Message{Topic: d.topic, Keys: []string{"other", key + "Aa"}, Body: []byte(body)})
		d.must(err)
		d.findByID(d.topic, sent.MsgID)
		check := func(how string, found []*admin.Message, err error) {
			t.Helper()
			if err != nil || len(found) != 1 || found[0].ID != sent.MsgID || found[0].OffsetMsgID != sent.OffsetMsgID ||
				found[0].Queue != sent.Queue || string(found[0].Body) != body {
				t.Errorf("by %s: %d messages, %v", how, len(found), err)
			}
		}
		for _, topic := range []string{d.topic, ""} {
			found, err := d.admin.FindByKey(d.ctx, topic, key+"Aa")
			check("key", found, err)
			for _, id := range []string{sent.MsgID, sent.OffsetMsgID, " " + strings.ToLower(sent.MsgID) + "\n", strings.ToLower(sent.OffsetMsgID)} {
				found, err := d.admin.FindByID(d.ctx, topic, id)
				check(id, found, err)
			}
		}

		host, offset, err := remote.ParseOffsetID(sent.OffsetMsgID)
		d.must(err)
		for topic, id := range map[string]string{d.topic: string(remote.AppendOffsetID(nil, host, offset+1)), d.Topic(1): sent.OffsetMsgID, "": "no-such-id"} {
			if _, err := d.admin.FindByID(d.ctx, topic, id); !errors.Is(err, admin.ErrMessageNotFound) {
				t.Errorf("%q in %q gave %v", id, topic, err)
			}
		}
	})
}

func TestAdminNeverDialsTheAddressInAnID(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.send(1)
		cc := d.AdminConfig()
		dial, known := cc.Dial, []string{d.Addr("namesrv"), d.Addr("broker-a"), d.Addr("broker-b")}
		if dial == nil {
			dial = new(net.Dialer).DialContext
		}
		cc.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if !slices.Contains(known, addr) {
				t.Errorf("it dialled %s", addr)
				return nil, net.ErrClosed
			}
			return dial(ctx, network, addr)
		}
		stored := d.Read(d.topic)[0]
		foreign := remote.AppendOffsetID(nil, netip.MustParseAddrPort("127.0.0.1:1"), stored.CommitLogOffset)
		if _, err := d.newAdmin(admin.Config{ClientConfig: cc}).FindByID(d.ctx, d.topic, string(foreign)); !errors.Is(err, admin.ErrMessageNotFound) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAdminFindsMoreMessagesWithOneKeyThanABrokerReturnsAtOnce(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		keyed := func(_ int, m *rocketmq.Message) { m.Keys = []string{"popular"} }
		bodies := d.sendTo(d.queue(0), 40, keyed)
		time.Sleep(2100 * time.Millisecond) // the index counts in seconds
		bodies = append(bodies, d.sendTo(d.queue(0), 40, keyed)...)
		var found []*admin.Message
		d.Eventually("all 80 to be found", func() bool {
			found, _ = d.admin.FindByKey(d.ctx, d.topic, "popular")
			return len(found) == 80
		})
		d.wantInOrder("found", found, bodies)
	})
}

func TestAdminFindsADelayedMessageByTheIDOfItsWaitingCopy(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		sent, err := d.producer.Send(d.ctx, &rocketmq.Message{Topic: d.topic, Body: []byte("later"), DelayLevel: 2})
		d.must(err)
		if m := d.findByID(d.topic, sent.OffsetMsgID)[0]; m.Topic != d.topic || m.Queue.Topic != "SCHEDULE_TOPIC_XXXX" || m.ID != sent.MsgID {
			t.Errorf("%+v", m)
		}
	})
}

func TestAdminBrowsesByTimeAndMovesNoOffset(t *testing.T) {
	atDesk(t, 2, func(t *testing.T, d *desk) {
		d.createGroup()
		first := d.sendTo(d.queueOnB(1), 40)
		from := d.moment()
		second := d.sendTo(d.queue(0), 3)
		to := d.moment()
		third := d.sendTo(d.queueOnB(1), 2)
		d.commit(d.queueOnB(1), 10)

		browse := func(span admin.Span) []*admin.Message { return d.all(d.admin.Browse(d.ctx, d.topic, span)) }
		everything := browse(admin.Span{})
		d.wantInOrder("all", everything, first, second, third)
		d.wantInOrder("from", browse(admin.Span{From: from}), second, third)
		d.wantInOrder("between", browse(admin.Span{From: from, To: to}), second)
		d.wantInOrder("newest", browse(admin.Span{Newest: 4}), second[1:], third)
		d.wantInOrder("newest before", browse(admin.Span{To: to, Newest: 4}), first[39:], second)
		d.wantInOrder("future", browse(admin.Span{From: time.Now().Add(time.Hour)}))

		for i, want := range map[int]admin.Standing{
			9:  {Outcome: admin.OutcomeUnknown, Passed: true, Reason: "the group has passed it, and no retry is found, but no member is connected, so its filter is not known: it was handled, or else skipped"},
			10: {Outcome: admin.OutcomeWaiting, Attempt: 1, Reason: "it is next in its queue, and no member is connected"},
			15: {Outcome: admin.OutcomeWaiting, Attempt: 1, Ahead: 5, Reason: "it is number 6 in line in its queue, and no member is connected"},
		} {
			want.Group = d.group
			if got, err := d.admin.Track(d.ctx, everything[i]); err != nil || !slices.Equal(got, []admin.Standing{want}) {
				t.Errorf("message %d: %+v (%v), want %+v", i, got, err, want)
			}
		}
		if topic, err := d.admin.Topic(d.ctx, d.topic); err != nil || !slices.Equal(topic.Groups, []string{d.group}) {
			t.Errorf("the topic's groups are %q (%v)", topic.Groups, err)
		}
		d.wantCommitted(10)
	})
}

func TestAdminFollowsNewMessagesIntoNewQueues(t *testing.T) {
	atDesk(t, 1, func(t *testing.T, d *desk) {
		d.send(2)
		from := d.moment()
		want := d.sendTo(d.queue(0), 1)
		ctx, cancel := context.WithTimeout(d.ctx, time.Minute)
		defer cancel()
		var got []*admin.Message
		for m, err := range d.admin.Follow(ctx, d.topic, from) {
			d.must(err)
			if got = append(got, m); len(got) == 1 {
				d.CreateTopic(d.topic, 2)
				want = append(want, newRig(t, d.Cluster, 0).sendTo(d.queueOnB(1), 2, func(_ int, m *rocketmq.Message) { m.Topic = d.topic })...)
			} else if len(got) == len(want) {
				break
			}
		}
		d.wantInOrder("followed", got, want)
	})
}

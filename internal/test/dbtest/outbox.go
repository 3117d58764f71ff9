package dbtest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
)

// Outbox runs the tests of the outbox and its relay.
func Outbox(t *testing.T, kind Kind) {
	run(t, kind,
		outboxSchemaIsVersioned,
		outboxOfTheFirstReleaseOpensWhole,
		onlyCommittedMessagesAreSent,
		openTransactionIsNeitherSentNorCounted,
		invalidMessageStoresNothing,
		largeMessagesPassInBoundedBatches,
		delayedMessagesWait,
		lateCommitIsNotLostAndHoldsUpNobody,
		keyOrderIsCommitOrder,
		failedSendIsSavedUnderItsID,
		backlogCountsUnsentAndFailedMessages,

		lostRepliesKeepIDsAndOrder,
		outageParksNothing,
		missingTopicIsParkedOnlyAfterItsPatience,
		backoffDoublesUpToItsLimit,
		parkedKeyBlocksOnlyItself,
		similarShardingKeysDoNotBlockEachOther,
		unconfirmedMessageIsParked,
		unsendableRowsAreParkedAtOnce,
		slowKeyHoldsUpNoOther,

		oneOfSeveralRelaysSends,
		leaseOfADeadRelayRunsOut,
		relayThatIsCutOffGivesWay,
		relayOutlastsItsDatabase,
		relayEndsWithItsProducer,

		rowsThatReuseNumbersAreSent,
		discardSparesAMessageThatReusesTheNumber,
	)
}

// outboxRig is an outbox, and a cluster with the topic "orders".
type outboxRig struct {
	database
	box     *outbox.Outbox
	cluster *brokertest.Cluster
	log     *transcript
}

func newOutboxRig(db database, config ...broker.Config) outboxRig {
	p := outboxRig{database: db, box: db.openBox(outbox.Config{}), cluster: brokertest.Start(db.t, config...), log: new(transcript)}
	check(db.t, p.cluster.CreateTopic("orders", 2))
	return p
}

func (db database) openBox(config outbox.Config) *outbox.Outbox {
	db.t.Helper()
	config.Dialect = outbox.Dialect(db.dialect)
	check(db.t, outbox.Migrate(db.t.Context(), db.DB, config))
	box, err := outbox.Open(db.t.Context(), db.DB, config)
	check(db.t, err)
	return box
}

func (p outboxRig) producer(config producer.Config) *producer.Producer {
	config.ClientConfig = p.cluster.ClientConfig()
	config.Logger, config.PollNameServerInterval = slog.New(slog.DiscardHandler), 100*time.Millisecond
	sender, err := producer.New(config)
	check(p.t, err)
	p.t.Cleanup(func() { _ = sender.Shutdown(context.Background()) })
	return sender
}

// relay starts a relay whose pauses are short by default. A nil sender is a plain producer.
func (p outboxRig) relay(sender outbox.Sender, config outbox.RelayConfig) (stop func()) {
	if sender == nil {
		sender = p.producer(producer.Config{})
	}
	config.PollInterval, config.MaxBackoff = cmp.Or(config.PollInterval, 10*time.Millisecond), cmp.Or(config.MaxBackoff, 10*time.Millisecond)
	config.Logger = p.log.logger()
	relay, err := outbox.NewRelay(p.box, sender, config)
	check(p.t, err)
	return background(p.t, relay.Run)
}

func (p outboxRig) save(msgs ...*rocketmq.Message) []string {
	p.t.Helper()
	ids, err := p.box.Save(p.t.Context(), msgs...)
	check(p.t, err)
	return ids
}

// await waits until the outbox holds so many messages, and so many of them are parked.
func (p outboxRig) await(messages, parked int64) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("%d messages, %d parked", messages, parked), func() bool {
		stats, err := p.box.Stats(p.t.Context())
		check(p.t, err)
		return stats.Messages == messages && stats.Parked == parked
	})
}

func (p outboxRig) failed() []outbox.Failed {
	p.t.Helper()
	failed, err := p.box.Failed(p.t.Context(), 0, 100)
	check(p.t, err)
	return failed
}

// arrived returns the bodies that reached the broker under a key, without the later copies of an id.
func (p outboxRig) arrived(key string) (bodies []string) {
	seen := map[string]bool{}
	for _, d := range p.cluster.Messages("orders") {
		if d.ShardingKey == key && !seen[d.ID] {
			seen[d.ID], bodies = true, append(bodies, string(d.Body))
		}
	}
	return bodies
}

func order(key, body string) *rocketmq.Message {
	return &rocketmq.Message{Topic: "orders", ShardingKey: key, Body: []byte(body)}
}

func orders(key string, bodies []string) (msgs []*rocketmq.Message) {
	for _, body := range bodies {
		msgs = append(msgs, order(key, body))
	}
	return msgs
}

// spy is a sender that shows each batch to before, which may hold it up or fail it.
type spy struct {
	outbox.Sender
	before func(ctx context.Context, msgs []*rocketmq.Message) error
}

func (s spy) SendBatch(ctx context.Context, msgs []*rocketmq.Message) ([]producer.BatchResult, error) {
	if err := s.before(ctx, msgs); err != nil {
		return nil, err
	}
	return s.Sender.SendBatch(ctx, msgs)
}

func outboxSchemaIsVersioned(t *testing.T, db database) {
	config := func(table string) outbox.Config {
		return outbox.Config{Dialect: outbox.Dialect(db.dialect), Table: table}
	}
	checkSchema(t, db, schemaAPI{
		errVersion: outbox.ErrSchemaVersion,
		script:     func(table string) (string, error) { return outbox.Schema(config(table)) },
		migrate:    func(table string) error { return outbox.Migrate(t.Context(), db.DB, config(table)) },
		open: func(table string) error {
			_, err := outbox.Open(t.Context(), db.DB, config(table))
			return err
		},
	})
}

func onlyCommittedMessagesAreSent(t *testing.T, db database) {
	p := newOutboxRig(db)
	p.relay(nil, outbox.RelayConfig{})
	tx := db.begin()
	_, err := p.box.Enqueue(t.Context(), tx, order("k", "rolled back"))
	check(t, errors.Join(err, tx.Rollback()))

	msg := &rocketmq.Message{
		Topic: "orders", Body: []byte("\x00\xff'?"), Tag: "已付 <b>", Keys: []string{"o-1", "O-1"}, ShardingKey: "顾客\x00😀", Flag: -7,
		Properties: map[string]string{"name": `"Zoë" \ '; --`, "Name": "$1"},
	}
	want := *msg.Clone()
	tx = db.begin()
	ids, err := p.box.Enqueue(t.Context(), tx, msg)
	check(t, errors.Join(err, tx.Commit()))
	equal(t, "the caller's message", *msg, want)

	p.await(0, 0)
	got := p.cluster.Messages("orders")
	want.ID = ids[0]
	equal(t, "messages", len(got), 1)
	equal(t, "the message", got[0].Message, want)
}

func invalidMessageStoresNothing(t *testing.T, db database) {
	box, tx := db.openBox(outbox.Config{MaxMessageSize: 4}), db.begin()
	for _, bad := range []*rocketmq.Message{
		nil, order("k", ""), order("k", "large"), order("\xff", "x"), {Topic: "no topic", Body: []byte("x")},
		{Topic: "orders", Body: []byte("x"), DeliverAt: time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)},
	} {
		if _, err := box.Enqueue(t.Context(), tx, order("k", "good"), bad); !errors.Is(err, rocketmq.ErrInvalid) {
			t.Errorf("enqueueing %+v: %v", bad, err)
		}
	}
	_, err := box.Enqueue(t.Context(), tx)
	check(t, errors.Join(err, tx.Commit()))
	equal(t, "rows", db.number("SELECT COUNT(*) FROM rocketmq_outbox"), 0)
}

func largeMessagesPassInBoundedBatches(t *testing.T, db database) {
	p := newOutboxRig(db)
	var bodies []string
	for i := range 3 {
		bodies = append(bodies, string(bytes.Repeat([]byte{byte(i)}, 3<<20)))
	}
	p.save(orders("k", bodies)...)
	var sizes []int
	sender := p.producer(producer.Config{Compression: producer.NoCompression})
	stop := p.relay(spy{sender, func(_ context.Context, msgs []*rocketmq.Message) error {
		sizes = append(sizes, len(msgs))
		return nil
	}}, outbox.RelayConfig{})
	p.await(0, 0)
	stop()
	equal(t, "batch sizes", sizes, []int{2, 1})
	equal(t, "the bodies are intact", slices.Equal(p.arrived("k"), bodies), true)
}

func delayedMessagesWait(t *testing.T, db database) {
	const delay = 500 * time.Millisecond
	p := newOutboxRig(db, broker.Config{MessageDelayLevel: []time.Duration{delay}, TimerPrecision: 10 * time.Millisecond})
	start, msgs := time.Now(), orders("k", []string{"first", "level", "delay", "at", "last"})
	msgs[1].DelayLevel, msgs[2].Delay, msgs[3].DeliverAt = 1, delay, start.Add(delay)
	p.save(msgs...)
	p.relay(nil, outbox.RelayConfig{})
	for _, d := range p.cluster.WaitMessages("orders", len(msgs)) {
		body, waited := string(d.Body), d.StoreTime.Sub(start.Truncate(time.Millisecond))
		if body != "first" && body != "last" && waited < delay {
			t.Errorf("%q came after %v", body, waited)
		}
	}
	p.await(0, 0)

	// The time that a message has spent in the outbox counts towards its delay.
	tx, overdue := db.begin(), order("overdue", "x")
	overdue.Delay = time.Hour
	_, err := p.box.Enqueue(t.Context(), tx, overdue)
	check(t, err)
	_, err = tx.Exec("UPDATE rocketmq_outbox SET created_ms = created_ms - 3600000")
	check(t, errors.Join(err, tx.Commit()))
	p.cluster.WaitMessages("orders", len(msgs)+1)
}

func lateCommitIsNotLostAndHoldsUpNobody(t *testing.T, db database) {
	db.needTwoWriters()
	p, late := newOutboxRig(db), db.begin()
	p.refusePoison()
	p.save(orders("before", numbered(3))...)
	p.save(order("", "poison"))
	_, err := p.box.Enqueue(t.Context(), late, order("late", "x"))
	check(t, err)
	p.save(order("", "poison"))
	p.save(orders("after", numbered(40))...)
	p.relay(nil, outbox.RelayConfig{MaxRefusals: 1})
	p.await(2, 2)
	equal(t, "messages before the late commit", len(p.cluster.Messages("orders")), 43)
	check(t, late.Commit())
	p.await(2, 2)
	equal(t, "the late key", p.arrived("late"), []string{"x"})
}

func keyOrderIsCommitOrder(t *testing.T, db database) {
	p := newOutboxRig(db)
	p.save(order("k", "0"))
	var mu sync.Mutex
	committed := []string{"0"}
	var writers errgroup.Group
	for writer := range 4 {
		writers.Go(func() error {
			for i := range 10 {
				body := strconv.Itoa(writer) + "/" + strconv.Itoa(i)
				tx, err := db.Begin()
				if err != nil {
					return err
				}
				_, err = p.box.Enqueue(t.Context(), tx, order("k", body))
				time.Sleep(time.Duration(writer) * 3 * time.Millisecond) // so that later rows could commit first
				mu.Lock()
				err, committed = errors.Join(err, tx.Commit()), append(committed, body)
				mu.Unlock()
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	p.relay(nil, outbox.RelayConfig{PollInterval: 50 * time.Millisecond})
	check(t, writers.Wait())
	p.await(0, 0)
	equal(t, "the order", p.arrived("k"), committed)
}

func failedSendIsSavedUnderItsID(t *testing.T, db database) {
	p := newOutboxRig(db)
	sender := p.producer(producer.Config{RetryTimesWhenSendFailed: producer.NoRetries})
	send := func(ctx context.Context, key, body string, wantSaved bool) {
		t.Helper()
		result, saved, err := p.box.SendOrSave(ctx, sender, order(key, body))
		check(t, err)
		if saved != wantSaved || result.MsgID == "" || saved == (result.Status == rocketmq.SendOK) {
			t.Fatalf("%q: saved is %v, with %+v", body, saved, result)
		}
	}
	send(t.Context(), "k", "direct", false)
	p.cluster.Inject(broker.LoseReply(), broker.When{Sends: true, Times: 1})
	send(t.Context(), "k", "stored unawares", true)
	send(t.Context(), "k", "behind", true)
	send(t.Context(), "other", "direct", false)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	send(ended, "", "too late", true)

	p.relay(sender, outbox.RelayConfig{})
	p.await(0, 0)
	equal(t, "the key", p.arrived("k"), []string{"direct", "stored unawares", "behind"})
	equal(t, "messages, one of them twice", len(p.cluster.Messages("orders")), 6)

	check(t, db.Close())
	if _, saved, err := p.box.SendOrSave(ended, sender, order("", "lost")); saved || !errors.Is(err, context.Canceled) {
		t.Errorf("with neither a broker nor a database: saved is %v, error %v", saved, err)
	}
}

package dbtest

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/consumer/dedup"
)

func idsOf(batch []*rocketmq.Delivery) (ids []string) {
	for _, d := range batch {
		ids = append(ids, d.ID)
	}
	return ids
}

// failedIn returns the ids of the messages that a batch handler's result fails.
func failedIn(batch []*rocketmq.Delivery, result error) (ids []string) {
	for i, d := range batch {
		if consumer.ErrorAt(result, i, len(batch)) != nil {
			ids = append(ids, d.ID)
		}
	}
	return ids
}

func batchHandlerGetsEachNewMessageOnce(t *testing.T, db database) {
	l := newLedger(db)
	var calls [][]string
	handle := l.store.BatchHandler(nil, func(ctx context.Context, tx *sql.Tx, batch []*rocketmq.Delivery) error {
		if calls = append(calls, idsOf(batch)); batch[0].ID == "bad" {
			return errors.Join(l.writeAll(ctx, tx, batch), errHandler)
		}
		return l.writeAll(ctx, tx, batch)
	})
	check(t, handle(t.Context(), deliveries("b", "a", "b")))
	check(t, handle(t.Context(), deliveries("d", "a", "c", "d", "b")))
	check(t, handle(t.Context(), deliveries("c", "a")))
	last := deliveries("a", "bad", "e", "bad")
	equal(t, "failed", failedIn(last, handle(t.Context(), last)), []string{"bad", "e", "bad"})
	equal(t, "calls", calls, [][]string{{"b", "a"}, {"d", "c"}, {"bad", "e"}})
	equal(t, "effects", l.effects(), []string{"a", "b", "c", "d"})
}

func middlewareMarksWhatSucceeded(t *testing.T, db database) {
	var calls [][]string
	handle := dedup.BatchMiddleware(db.openStore(dedup.SQLConfig{}), nil)(func(_ context.Context, batch []*rocketmq.Delivery) error {
		if calls = append(calls, idsOf(batch)); len(calls) == 1 {
			return consumer.BatchError{1: errHandler}
		}
		return nil
	})
	batch := deliveries("a", "b", "c")
	equal(t, "failed", failedIn(batch, handle(t.Context(), batch)), []string{"b"})
	check(t, handle(t.Context(), batch))
	equal(t, "calls", calls, [][]string{{"a", "b", "c"}, {"b"}})
}

func batchThatGoesOnAfterADeadlockTakesEffectOnce(_ *testing.T, db database) {
	l := newLedger(db)
	goOnAfterADeadlock(l, l.store.BatchHandler, func(ctx context.Context, tx *sql.Tx, statement string) error {
		_, err := tx.ExecContext(ctx, statement)
		return err
	})
}

// goOnAfterADeadlock has two batches deadlock on their first messages, and the loser go on
// with its second. By then MySQL has ended its transaction, and would commit each statement.
func goOnAfterADeadlock[T any, H ~func(context.Context, T, []*rocketmq.Delivery) error](
	l ledger, batchHandler func(dedup.KeyFunc, H) consumer.BatchHandler, exec func(context.Context, T, string) error,
) {
	t := l.t
	l.needTwoWriters()
	l.exec("CREATE TABLE accounts (id BIGINT PRIMARY KEY, total BIGINT)")
	l.exec("INSERT INTO accounts VALUES (0, 0), (1, 0)")
	l.SetMaxOpenConns(2)
	var eachHoldsOne sync.WaitGroup
	var members errgroup.Group
	eachHoldsOne.Add(2)
	for first, batch := range [][]*rocketmq.Delivery{deliveries("a1", "a2"), deliveries("b1", "b2")} {
		meet := sync.OnceFunc(func() { eachHoldsOne.Done(); eachHoldsOne.Wait() })
		members.Go(func() error {
			return batchHandler(nil, func(ctx context.Context, tx T, batch []*rocketmq.Delivery) error {
				failed := consumer.BatchError{}
				for _, account := range []int{first, 1 - first} {
					failed[0] = cmp.Or(failed[0], exec(ctx, tx, fmt.Sprintf("UPDATE accounts SET total = total + 1 WHERE id = %d", account)))
					meet()
				}
				failed[1] = exec(ctx, tx, "INSERT INTO effects (id) VALUES ('"+batch[1].ID+"')")
				return failed
			})(t.Context(), batch)
		})
	}
	check(t, members.Wait())
	equal(t, "effects", l.effects(), []string{"a2", "b2"})
	equal(t, "the sum", l.number("SELECT SUM(total) FROM accounts"), 4)
	l.connectionsCommit()
}

// connectionsCommit checks that the pool's connections commit single statements, as they did at first.
func (l ledger) connectionsCommit() {
	t, conns := l.t, make([]*sql.Conn, 2)
	for i := range conns {
		var err error
		conns[i], err = l.Conn(t.Context())
		check(t, err)
		defer conns[i].Close()
	}
	for i, conn := range conns {
		_, err := conn.ExecContext(t.Context(), "INSERT INTO effects (id) VALUES ('outside')")
		check(t, err)
		var seen int
		check(t, conns[1-i].QueryRowContext(t.Context(), "SELECT COUNT(*) FROM effects WHERE id = 'outside'").Scan(&seen))
		equal(t, "rows that the other connection sees", seen, i+1)
	}
}

// One batch of five meets a handler that writes for every message, and then
// gives up on "a2". The first letter of an id is its sharding key.
func partialFailureFollowsTheConsumersOrder(t *testing.T, db database) {
	l, cluster := newLedger(db), brokertest.Start(t)
	check(t, cluster.CreateTopic("orders", 1))
	for _, id := range []string{"a1", "a2", "a3", "b1", "b2"} {
		cluster.SeedMessages(&rocketmq.Message{Topic: "orders", ID: id, ShardingKey: id[:1], Body: []byte(id)})
	}
	cc := cluster.ClientConfig()
	cc.Logger = slog.New(slog.DiscardHandler)

	for group, test := range map[string]struct {
		order consumer.Order
		rerun string
	}{
		"concurrent": {consumer.Concurrent, "a1 a3 b1 b2"},
		"by-queue":   {consumer.OrderByQueue, "a1"},
		"by-key":     {consumer.OrderByKey, "a1 b1 b2"},
	} {
		db.exec("DELETE FROM effects")
		c, err := consumer.NewPush(consumer.PushConfig{
			ClientConfig: cc, Group: group, Order: test.order, ConsumeFromWhere: consumer.FromFirstOffset,
			ConsumeMessageBatchMaxSize: 5, ConsumeMessageBatchMaxWait: moment, PersistConsumerOffsetInterval: 10 * time.Millisecond,
		})
		check(t, err)
		var mu sync.Mutex
		var calls []string
		check(t, c.SubscribeBatch("orders", consumer.Tags(), l.store.BatchHandler(nil, func(ctx context.Context, tx *sql.Tx, batch []*rocketmq.Delivery) error {
			mu.Lock()
			defer mu.Unlock()
			calls = append(calls, strings.Join(idsOf(batch), " "))
			err := l.writeAll(ctx, tx, batch)
			if i := slices.Index(idsOf(batch), "a2"); i >= 0 {
				return consumer.BatchError{i: consumer.DeadLetter(errHandler)}
			}
			return err
		})))
		stop := background(t, c.Run)
		cluster.WaitCaughtUp(group, "orders")
		stop()
		equal(t, group+": the first calls", calls[:2], []string{"a1 a2 a3 b1 b2", test.rerun})
		equal(t, group+": effects", l.effects(), []string{"a1", "a3", "b1", "b2"})
		equal(t, group+": dead letters", idsOf(cluster.DeadLetters(group)), []string{"a2"})
	}
}

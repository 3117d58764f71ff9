package database

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
	"github.com/rocketmqgo/rocketmq-go/consumer/dedup"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// meter counts the round trips to a database server, on the wire.
type meter struct {
	b          *testing.B
	trips      atomic.Int64
	tripsAtOff int64
}

type meteredConn struct {
	net.Conn
	meter *meter
	asked atomic.Bool
}

func (c *meteredConn) Write(p []byte) (int, error) {
	c.asked.Store(true)
	return c.Conn.Write(p)
}

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && c.asked.Swap(false) {
		c.meter.trips.Add(1)
	}
	return n, err
}

func onEachProduct(b *testing.B, bench func(b *testing.B, db *sql.DB, dialect string, m *meter)) {
	for _, p := range products {
		b.Run(p.dialect, func(b *testing.B) {
			m := &meter{b: b}
			db := open(b, p.dialect, p.newDatabase(b), func(conn net.Conn) net.Conn { return &meteredConn{Conn: conn, meter: m} })
			db.SetMaxIdleConns(workers)
			bench(b, db, p.dialect, m)
		})
	}
}

func (m *meter) start() {
	m.tripsAtOff = m.trips.Load()
	m.b.ResetTimer()
}

func (m *meter) stop(messages int) {
	m.b.StopTimer()
	m.b.ReportMetric(float64(messages)/m.b.Elapsed().Seconds(), "msg/s")
	if trips := m.trips.Load() - m.tripsAtOff; trips > 0 { // SQLite has no wire
		m.b.ReportMetric(float64(trips)/float64(messages), "db-trips/msg")
	}
}

const workers = 8

// spread calls work with each number below n, from several goroutines.
func spread(b *testing.B, n int, work func(i int) error) {
	var next atomic.Int64
	var group errgroup.Group
	for range workers {
		group.Go(func() (err error) {
			for i := int(next.Add(1)); i <= n && err == nil; i = int(next.Add(1)) {
				err = work(i - 1)
			}
			return err
		})
	}
	check(b, group.Wait())
}

var body = bytes.Repeat([]byte("x"), 256)

func message(i int) *rocketmq.Message {
	return &rocketmq.Message{Topic: "orders", ShardingKey: strconv.Itoa(i % 1000), Body: body}
}

// BenchmarkEnqueue gives each message a transaction that does nothing else.
func BenchmarkEnqueue(b *testing.B) {
	onEachProduct(b, func(b *testing.B, db *sql.DB, dialect string, m *meter) {
		box := openBox(b, db, dialect)
		m.start()
		spread(b, b.N, func(i int) error {
			_, err := box.Save(b.Context(), message(i))
			return err
		})
		m.stop(b.N)
	})
}

// BenchmarkDedup has handlers that do nothing, so it shows the cost of markers and their transactions.
func BenchmarkDedup(b *testing.B) {
	for _, size := range []int{1, 32} {
		b.Run(fmt.Sprint("batch=", size), func(b *testing.B) {
			onEachProduct(b, func(b *testing.B, db *sql.DB, dialect string, m *meter) {
				config := dedup.SQLConfig{Dialect: dedup.Dialect(dialect)}
				check(b, dedup.Migrate(b.Context(), db, config))
				store, err := dedup.OpenSQL(b.Context(), db, config)
				check(b, err)
				defer store.Close()
				handle := store.BatchHandler(nil, func(context.Context, *sql.Tx, []*rocketmq.Delivery) error { return nil })
				m.start()
				spread(b, b.N, func(i int) error {
					batch := make([]*rocketmq.Delivery, size)
					for k := range batch {
						batch[k] = &rocketmq.Delivery{Group: "billing", Message: rocketmq.Message{Topic: "orders", ID: strconv.Itoa(i*size + k)}}
					}
					return handle(b.Context(), batch)
				})
				m.stop(b.N * size)
			})
		})
	}
}

// BenchmarkRelay times the relay on the oldest 50,000 messages. Run it with -benchtime 1x.
func BenchmarkRelay(b *testing.B) {
	const timed, million = 50_000, 1_000_000
	for _, test := range []struct {
		name            string
		parked, waiting int
	}{{"alone", 0, timed}, {"million-waiting", 0, million}, {"behind-a-million-parked", million, timed}} {
		b.Run(test.name, func(b *testing.B) {
			onEachProduct(b, func(b *testing.B, db *sql.DB, dialect string, m *meter) {
				if b.N != 1 {
					b.Skip("run it with -benchtime 1x")
				}
				box := openBox(b, db, dialect)
				fill(b, db, box, test.parked, func(int) *rocketmq.Message { return message(-1) })
				_, err := db.Exec("UPDATE rocketmq_outbox SET parked = 1, attempts = 1 WHERE seq = 1")
				check(b, err)
				fill(b, db, box, test.waiting, message)
				timeRelay(b, box, timed, m)
			})
		})
	}
}

// fill saves 10,000 messages, and has the database copy them until there are n.
func fill(b *testing.B, db *sql.DB, box *outbox.Outbox, n int, message func(int) *rocketmq.Message) {
	msgs := make([]*rocketmq.Message, min(n, 10_000))
	for i := range msgs {
		msgs[i] = message(i)
	}
	last := func() (seq int) {
		check(b, db.QueryRow("SELECT COALESCE(MAX(seq), 0) FROM rocketmq_outbox").Scan(&seq))
		return seq
	}
	before := last()
	_, err := box.Save(b.Context(), msgs...)
	check(b, err)
	duplicate := fmt.Sprintf("INSERT INTO rocketmq_outbox (%s) SELECT %[1]s FROM rocketmq_outbox WHERE seq > %d AND seq <= %d ORDER BY seq",
		"lane, size, header, body, created_ms", before, last())
	for filled := len(msgs); filled < n; filled += len(msgs) {
		_, err := db.Exec(duplicate)
		check(b, err)
	}
}

// countingSender calls enough once it has sent so many messages.
type countingSender struct {
	outbox.Sender
	sent   atomic.Int64
	target int64
	enough func()
}

func (s *countingSender) SendBatch(ctx context.Context, msgs []*rocketmq.Message) ([]producer.BatchResult, error) {
	results, err := s.Sender.SendBatch(ctx, msgs)
	if err == nil && s.sent.Add(int64(len(msgs))) >= s.target {
		s.enough()
	}
	return results, err
}

func timeRelay(b *testing.B, box *outbox.Outbox, messages int64, m *meter) {
	cluster := brokertest.Start(b)
	check(b, cluster.CreateTopic("orders", 4))
	requests := cluster.Inject(func(ctx context.Context, r *broker.Request, next broker.Handler) (*remote.Command, error) {
		return next(ctx, r)
	}, broker.When{Sends: true})
	p, err := producer.New(producer.Config{ClientConfig: cluster.ClientConfig()})
	check(b, err)
	defer p.Shutdown(context.Background())
	ctx, enough := context.WithTimeout(b.Context(), 5*time.Minute)
	defer enough()
	sender := &countingSender{Sender: p, target: messages, enough: enough}
	relay, err := outbox.NewRelay(box, sender, outbox.RelayConfig{Logger: slog.New(slog.NewTextHandler(b.Output(), nil))})
	check(b, err)

	m.start()
	check(b, relay.Run(ctx))
	sent := sender.sent.Load()
	m.stop(int(sent))
	if sent < messages {
		b.Fatalf("only %d messages were sent", sent)
	}
	b.ReportMetric(float64(requests.Hits())/float64(sent), "broker-trips/msg")
}

// Package outbox sends a message if, and only if, a database transaction commits.
//
// Create the tables with [Migrate], call [Open], and run a [Relay] in each instance of
// your service. [Outbox.Enqueue] then writes a message to a table in your transaction,
// and the relay sends it from there until a broker confirms it. For a transaction of
// GORM or sqlx use [Outbox.EnqueueIn], and for one of pgx use [EnqueuePgx].
//
// A message may be sent more than once, but always with the same ID, so package dedup
// can drop the duplicates. Apart from those, messages with the same topic and sharding
// key reach the broker in the order in which their transactions committed.
package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/msgid"
	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

const (
	rowsPerInsert  = 200
	bytesPerInsert = 1 << 20

	// lockSlots bounds the table of locks. Keys that share a slot only wait for each other's commits.
	lockSlots = 1 << 20

	// databaseTimeout bounds the statements that no caller's context bounds.
	databaseTimeout = 30 * time.Second
)

// Sender is the part of a [producer.Producer] that the outbox uses.
type Sender interface {
	Send(ctx context.Context, msg *rocketmq.Message) (rocketmq.SendResult, error)
	SendBatch(ctx context.Context, msgs []*rocketmq.Message) ([]producer.BatchResult, error)
}

// Outbox is a table of messages that wait to be sent. It is safe for concurrent use.
type Outbox struct {
	db    *sql.DB
	table sqldb.Table
	rules producer.Config
	ids   *msgid.Generator

	reported reportedRows
}

// Open checks that db has the tables at [SchemaVersion]. An Outbox needs no closing.
func Open(ctx context.Context, db *sql.DB, config Config) (*Outbox, error) {
	schema, err := config.schema()
	if err != nil {
		return nil, err
	}
	if config.MaxMessageSize < 0 || config.MaxMessageSize > 15<<20 {
		return nil, invalid.Field("MaxMessageSize", "it must be between 0 and 15 MiB")
	}
	if err := schema.Check(ctx, db); err != nil {
		return nil, err
	}
	return &Outbox{db: db, table: schema.Table, rules: producer.Config{MaxMessageSize: config.MaxMessageSize}, ids: msgid.New()}, nil
}

// Enqueue stores msgs in tx, to be sent once it commits, and returns their IDs.
// If a producer would refuse any of them it stores none. After another error, roll tx back.
//
// It locks each sharding key until tx ends, which is what makes the key's order
// that of the commits. Enqueue last, and in one call, to hold those locks
// briefly and take them in an order that cannot deadlock.
func (o *Outbox) Enqueue(ctx context.Context, tx *sql.Tx, msgs ...*rocketmq.Message) ([]string, error) {
	if tx == nil {
		return nil, invalid.Field("tx", "it is nil; Save needs none")
	}
	return o.EnqueueIn(ctx, tx, msgs...)
}

// execFunc runs a statement in the caller's transaction.
type execFunc func(statement string, args []any) error

func (o *Outbox) enqueue(msgs []*rocketmq.Message, exec execFunc) ([]string, error) {
	ids, headers := make([]string, len(msgs)), make([][]byte, len(msgs))
	var slots []int64
	for i, msg := range msgs {
		err := o.rules.ValidateMessage(msg)
		if err == nil {
			ids[i] = o.idOf(msg)
			headers[i], err = encodeHeader(msg, ids[i])
		}
		if err != nil {
			return nil, fmt.Errorf("outbox: message %d: %w", i, err)
		}
		if msg.ShardingKey != "" {
			slots = append(slots, laneOf(msg, ids[i])%lockSlots)
		}
	}
	if err := o.lock(exec, slots); err != nil {
		return nil, fmt.Errorf("outbox: locking sharding keys: %w", err)
	}
	if err := o.insert(exec, msgs, ids, headers); err != nil {
		return nil, fmt.Errorf("outbox: storing messages: %w", err)
	}
	return ids, nil
}

func (o *Outbox) idOf(msg *rocketmq.Message) string {
	if msg.ID != "" {
		return msg.ID
	}
	return o.ids.Next(time.Now())
}

// lock comes before the insert, so that a key's rows are numbered in the order of their commits.
func (o *Outbox) lock(exec execFunc, slots []int64) error {
	var orLock string
	switch o.table.Dialect {
	case sqldb.PostgreSQL:
		orLock = " ON CONFLICT (slot) DO UPDATE SET slot = EXCLUDED.slot WHERE false"
	case sqldb.MySQL:
		orLock = " ON DUPLICATE KEY UPDATE slot = slot"
	case sqldb.SQLite:
		return nil // it has one writer at a time
	}
	slices.Sort(slots)
	for chunk := range slices.Chunk(slices.Compact(slots), sqldb.MaxList) {
		args := make([]any, len(chunk))
		for i, slot := range chunk {
			args[i] = slot
		}
		statement := o.table.SQL("INSERT INTO {table_locks} (slot) VALUES " + sqldb.Repeat("(?)", len(chunk)) + orLock)
		if err := exec(statement, args); err != nil {
			return err
		}
	}
	return nil
}

func (o *Outbox) insert(exec execFunc, msgs []*rocketmq.Message, ids []string, headers [][]byte) error {
	size := func(i int) int { return len(headers[i]) + len(msgs[i].Body) }
	for i := 0; i < len(msgs); {
		var args []any
		rows, bytes := 0, 0
		for ; i < len(msgs) && rows < rowsPerInsert && (rows == 0 || bytes+size(i) <= bytesPerInsert); i++ {
			rows, bytes = rows+1, bytes+size(i)
			args = append(args, laneOf(msgs[i], ids[i]), size(i), headers[i], msgs[i].Body)
		}
		statement := o.table.SQL("INSERT INTO {table} (lane, size, header, body, created_ms) VALUES " + sqldb.Repeat("(?, ?, ?, ?, {now})", rows))
		if err := exec(statement, args); err != nil {
			return err
		}
	}
	return nil
}

// Save is [Outbox.Enqueue] in a transaction of its own.
func (o *Outbox) Save(ctx context.Context, msgs ...*rocketmq.Message) (ids []string, err error) {
	if err := sqldb.Transact(ctx, o.db, func(tx *sql.Tx) (err error) {
		ids, err = o.Enqueue(ctx, tx, msgs...)
		return err
	}); err != nil {
		return nil, err
	}
	return ids, nil
}

// SendOrSave sends msg now, and if that fails saves it under the same ID, even
// when ctx has ended. It saves at once a message whose sharding key has others
// waiting, so as not to overtake them. The result of a saved message has only
// its MsgID. With a nil error the message is either sent or saved.
func (o *Outbox) SendOrSave(ctx context.Context, sender Sender, msg *rocketmq.Message) (result rocketmq.SendResult, saved bool, err error) {
	if sender == nil {
		return result, false, errNilSender
	}
	if err := o.rules.ValidateMessage(msg); err != nil {
		return result, false, err
	}
	own := *msg
	own.ID = o.idOf(msg)
	var sendErr error
	if o.canSendNow(ctx, &own) {
		if result, sendErr = sender.Send(ctx, &own); sendErr == nil || isInvalid(sendErr) {
			return result, false, sendErr
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), databaseTimeout)
	defer cancel()
	if _, err := o.Save(ctx, &own); err != nil {
		return rocketmq.SendResult{MsgID: own.ID}, false, errors.Join(sendErr, err)
	}
	return rocketmq.SendResult{MsgID: own.ID}, true, nil
}

// canSendNow reports whether no older message of msg's key waits. Any isolation
// level will do, since an uncommitted row can only turn the answer into no.
func (o *Outbox) canSendNow(ctx context.Context, msg *rocketmq.Message) bool {
	if msg.ShardingKey == "" {
		return true
	}
	ahead, err := sqldb.Select(ctx, o.db, sqldb.Only[int64],
		o.table.SQL("SELECT seq FROM {table} WHERE lane = ? ORDER BY lane, seq LIMIT 1"), laneOf(msg, msg.ID))
	return err == nil && len(ahead) == 0
}

var errNilSender = invalid.Field("Sender", "it is nil")

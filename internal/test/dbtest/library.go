package dbtest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/consumer/dedup"
	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
)

// Library is a new, empty database as a user of one database library has it. T is the library's transaction.
type Library[T any] struct {
	DB *sql.DB

	// Transact commits unless work fails.
	Transact func(ctx context.Context, work func(T) error) error
	Rollback func(ctx context.Context, tx T) error
	Exec     func(ctx context.Context, tx T, statement string) error

	// Write adds a row to the table effects (id), in a way that only this library has. Count counts the rows.
	Write func(ctx context.Context, tx T, id string) error
	Count func(ctx context.Context, tx T) (int, error)

	Enqueue func(ctx context.Context, box *outbox.Outbox, tx T, msgs ...*rocketmq.Message) ([]string, error)
	Mark    func(ctx context.Context, store *dedup.SQL, tx T, d *rocketmq.Delivery) (bool, error)
	Layer   func(store *dedup.SQL) *dedup.Layer[T]
}

// Through runs the tests of the outbox and the SQL store in a library's transactions.
func Through[T any](t *testing.T, dialect string, open func(*testing.T) Library[T]) {
	for name, test := range map[string]func(libraryRig[T], *testing.T){
		"messages commit with the work":       libraryRig[T].messagesCommitWithTheWork,
		"work commits with the marker":        libraryRig[T].workCommitsWithTheMarker,
		"concurrent copies take effect once":  libraryRig[T].concurrentCopiesTakeEffectOnce,
		"a batch commits without its failure": libraryRig[T].batchCommitsWithoutItsFailure,
		"a batch goes on after a deadlock":    libraryRig[T].batchGoesOnAfterADeadlock,
		"isolation is the chosen one":         libraryRig[T].isolationIsTheChosenOne,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			library := open(t)
			test(libraryRig[T]{newLedger(database{library.DB, t, dialect}), library}, t)
		})
	}
}

type libraryRig[T any] struct {
	ledger
	lib Library[T]
}

func (r libraryRig[T]) writeAll(ctx context.Context, tx T, batch []*rocketmq.Delivery) error {
	for _, d := range batch {
		if err := r.lib.Write(ctx, tx, d.ID); err != nil {
			return err
		}
	}
	return nil
}

// handlers returns a handler of each form, by name. Each writes its effect, and then returns what after does.
func (r libraryRig[T]) handlers(after func(context.Context, T) error) map[string]consumer.Handler {
	work := func(ctx context.Context, tx T, d *rocketmq.Delivery) error {
		if err := r.lib.Write(ctx, tx, d.ID); err != nil {
			return err
		}
		return after(ctx, tx)
	}
	return map[string]consumer.Handler{
		"layer": r.lib.Layer(r.store).Handler(nil, work),
		"mark": func(ctx context.Context, d *rocketmq.Delivery) error {
			return r.lib.Transact(ctx, func(tx T) error {
				if first, err := r.lib.Mark(ctx, r.store, tx, d); err != nil || !first {
					return err
				}
				return work(ctx, tx, d)
			})
		},
	}
}

func succeed[T any](context.Context, T) error { return nil }

func (r libraryRig[T]) messagesCommitWithTheWork(t *testing.T) {
	p, ctx := newOutboxRig(r.database), t.Context()
	p.relay(nil, outbox.RelayConfig{})
	var want []string
	for i, outcome := range []error{nil, errHandler, nil} { // a statement that was prepared is used again
		bodies := []string{fmt.Sprint(i), "\x00\xff'?$1\\"}
		err := r.lib.Transact(ctx, func(tx T) error {
			ids, err := r.lib.Enqueue(ctx, p.box, tx, orders("k", bodies)...)
			if err == nil && len(ids) != len(bodies) {
				t.Errorf("got the ids %q", ids)
			}
			return errors.Join(err, r.lib.Write(ctx, tx, bodies[0]), outcome)
		})
		if !errors.Is(err, outcome) {
			t.Fatalf("got %v, want %v", err, outcome)
		}
		if outcome == nil {
			want = append(want, bodies...)
		}
	}
	p.await(0, 0)
	equal(t, "messages", p.arrived("k"), want)
	equal(t, "effects", r.effects(), []string{"0", "2"})
}

func (r libraryRig[T]) workCommitsWithTheMarker(t *testing.T) {
	for name, fail := range map[string]func(context.Context, T) error{
		"an error":   func(context.Context, T) error { return errHandler },
		"a panic":    func(context.Context, T) error { panic("in the handler") },
		"a rollback": r.lib.Rollback,
	} {
		for form, handle := range r.handlers(fail) {
			err := errHandler
			func() {
				defer func() { _ = recover() }()
				err = handle(t.Context(), delivery(form))
			}()
			if err == nil || r.effects() != nil {
				t.Fatalf("%s, after %s: error %v, effects %q", form, name, err, r.effects())
			}
		}
	}
	for form, handle := range r.handlers(succeed) {
		check(t, errors.Join(handle(t.Context(), delivery(form)), handle(t.Context(), delivery(form))))
	}
	equal(t, "effects", r.effects(), []string{"layer", "mark"})

	// A service may move from one form to another, and share its table with the first release.
	equal(t, "the first release handles a new message", r.firstReleaseHandles("orders old"), true)
	all := r.handlers(succeed)
	all["database/sql"] = r.store.Handler(nil, r.write)
	for _, handle := range all {
		for _, d := range append(deliveries("layer", "mark"), deliveryIn("shop", "old", "x")) {
			check(t, handle(t.Context(), d))
		}
	}
	equal(t, "effects after more copies", r.effects(), []string{"layer", "mark"})
	equal(t, "markers", r.number("SELECT COUNT(*) FROM rocketmq_dedup"), 3)
}

func (r libraryRig[T]) concurrentCopiesTakeEffectOnce(t *testing.T) {
	var want []string
	for form, rival := range r.handlers(succeed) {
		for _, outcome := range []error{nil, errHandler} {
			d := delivery(fmt.Sprint(form, " ", outcome))
			running, finish, results := make(chan struct{}), make(chan struct{}), make(chan error, 4)
			first := r.handlers(func(context.Context, T) error {
				close(running)
				<-finish
				return outcome
			})[form]
			go func() { results <- first(t.Context(), d) }()
			select {
			case <-running:
			case err := <-results:
				t.Fatalf("%s: the first copy did not run: %v", d.ID, err)
			}
			for range 3 {
				// Three make InnoDB deadlock when the first rolls back. After Mark it is the broker that tries again.
				go func() { results <- sqldb.Retry(t.Context(), func() error { return rival(t.Context(), d) }) }()
			}
			time.Sleep(moment)
			early := len(results)
			close(finish)
			equal(t, d.ID+": copies that ended before the first", early, 0)
			for range 4 {
				if err := <-results; err != nil && !errors.Is(err, outcome) {
					t.Errorf("%s: %v", d.ID, err)
				}
			}
			want = append(want, d.ID)
		}
	}
	equal(t, "effects", r.effects(), slices.Sorted(slices.Values(want)))
}

func (r libraryRig[T]) batchCommitsWithoutItsFailure(t *testing.T) {
	var calls [][]string
	handle := r.lib.Layer(r.store).BatchHandler(nil, func(ctx context.Context, tx T, batch []*rocketmq.Delivery) error {
		calls = append(calls, idsOf(batch))
		err := r.writeAll(ctx, tx, batch)
		if i := slices.Index(idsOf(batch), "bad"); i >= 0 {
			return consumer.BatchError{i: errHandler}
		}
		return err
	})
	check(t, handle(t.Context(), deliveries("b", "a", "b")))
	mixed := deliveries("a", "c", "bad")
	equal(t, "failed", failedIn(mixed, handle(t.Context(), mixed)), []string{"bad"})
	check(t, handle(t.Context(), deliveries("c", "a")))
	equal(t, "calls", calls, [][]string{{"b", "a"}, {"c", "bad"}, {"c"}})
	equal(t, "effects", r.effects(), []string{"a", "b", "c"})

	// On MySQL this batch has autocommit off, which must not stay so on a connection of the pool.
	err := r.lib.Layer(r.store).BatchHandler(nil, func(ctx context.Context, tx T, _ []*rocketmq.Delivery) error {
		return r.lib.Rollback(ctx, tx)
	})(t.Context(), deliveries("d", "e"))
	equal(t, "a batch that ends its transaction fails", err != nil, true)
	r.connectionsCommit()
}

func (r libraryRig[T]) batchGoesOnAfterADeadlock(*testing.T) {
	goOnAfterADeadlock(r.ledger, r.lib.Layer(r.store).BatchHandler, r.lib.Exec)
}

// Only at the weaker level does a second statement see a row that was committed after the first.
func (r libraryRig[T]) isolationIsTheChosenOne(t *testing.T) {
	r.needTwoWriters()
	for level, want := range map[sql.IsolationLevel]int{sql.LevelReadCommitted: 1, sql.LevelRepeatableRead: 0} {
		r.exec("DELETE FROM effects")
		layer, seen := r.lib.Layer(r.openStore(dedup.SQLConfig{Isolation: level})), -1
		check(t, layer.Handler(nil, func(ctx context.Context, tx T, _ *rocketmq.Delivery) (err error) {
			_, err = r.lib.Count(ctx, tx)
			check(t, err)
			r.exec("INSERT INTO effects (id) VALUES ('outside')")
			seen, err = r.lib.Count(ctx, tx)
			return err
		})(t.Context(), delivery(level.String())))
		equal(t, "rows that appear at "+level.String(), seen, want)
	}
}

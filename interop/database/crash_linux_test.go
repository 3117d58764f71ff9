package database

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer/dedup"
	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
	"github.com/rocketmqgo/rocketmq-go/internal/test/dbtest"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

var transfers = flag.Int("transfers", 0, "run the crash tests in full: with this many transfers, and each on every database")

const (
	accounts   = 100
	shortRun   = 500
	tellers    = 4
	leastKills = 3 // of each process
)

type transfer struct {
	Number, From, To int
	Cents            int64
}

func transferNumber(n int) transfer {
	random := rand.New(rand.NewPCG(7, uint64(n)))
	return transfer{Number: n, From: n % accounts, To: random.IntN(accounts), Cents: 1 + random.Int64N(10_000)}
}

func (t transfer) applyTo(balances *[accounts]int64) {
	balances[t.From] -= t.Cents
	balances[t.To] += t.Cents
}

func TestCrashLeavesTheLedgerExact(t *testing.T) {
	short := products
	if os.Getenv(testcluster.VersionEnv) != "" {
		short = products[1:2] // PostgreSQL
	}
	crashOn(t, short, true, func(t *testing.T, a audit) {
		if a.Missing != 0 || a.Doubled != 0 || a.WrongBalances != 0 {
			t.Error("the ledger is not exact")
		}
	})
}

func TestCrashWithoutDedupDoublesTransfers(t *testing.T) {
	short := products[:1]
	if os.Getenv(testcluster.VersionEnv) != "" {
		short = nil
	}
	crashOn(t, short, false, func(t *testing.T, a audit) {
		if a.Missing != 0 || a.Doubled == 0 || a.WrongBalances == 0 {
			t.Error("want doubled transfers and none missing")
		}
	})
}

func crashOn(t *testing.T, chosen []product, deduplicate bool, judge func(*testing.T, audit)) {
	count := shortRun
	if *transfers > 0 {
		count, chosen = *transfers, products
	}
	var turn sync.Mutex // a run has five busy processes
	for _, p := range chosen {
		t.Run(p.dialect, func(t *testing.T) {
			testcluster.Run(t, testcluster.Spec{Sockets: true}, func(t *testing.T, c *testcluster.Cluster) {
				if c.Is4x() && !c.IsReal() {
					t.Skip("one embedded cluster is enough")
				}
				turn.Lock()
				defer turn.Unlock()
				start := time.Now()
				a := newBank(t, c, p, count, deduplicate).run()
				t.Logf("%d transfers in %v: %+v", count, time.Since(start).Round(time.Second), a)
				if a.OutOfOrder != 0 || a.StoredAgain == 0 || a.RepliesDropped == 0 {
					t.Error("want every key in order, in spite of dropped replies and messages that were stored again")
				}
				judge(t, a)
			})
		})
	}
}

type audit struct {
	Kills, RepliesDropped           int64
	StoredAgain, OutOfOrder         int // on the brokers
	Missing, Doubled, WrongBalances int // in the ledger
}

// bank is one crash run. The test makes the transfers; two relays and two consumers are child processes.
type bank struct {
	t       *testing.T
	cluster *testcluster.Cluster
	job     job
	count   int
	source  *sql.DB // has the outbox
	relays  string  // its DSN
	ledger  *sql.DB
	box     *outbox.Outbox

	kills   [4]atomic.Int64
	dropped atomic.Int64
	stalled atomic.Bool // await has seen no progress for a while
}

func newBank(t *testing.T, c *testcluster.Cluster, p product, count int, deduplicate bool) *bank {
	b := &bank{t: t, cluster: c, count: count, relays: p.newDatabase(t), job: job{
		Dedup: deduplicate, Dialect: p.dialect, DSN: p.newDatabase(t),
		NamesrvAddr: c.ClientConfig().NamesrvAddr, Topic: c.Topic(2), Group: c.Group(),
	}}
	b.source, b.ledger = open(t, p.dialect, b.relays, nil), open(t, p.dialect, b.job.DSN, nil)
	b.source.SetMaxIdleConns(tellers + 1)
	b.box = openBox(t, b.source, p.dialect)
	check(t, dedup.Migrate(t.Context(), b.ledger, dedup.SQLConfig{Dialect: dedup.Dialect(p.dialect)}))
	var rows []string
	for account := range accounts {
		rows = append(rows, fmt.Sprintf("(%d, 0)", account))
	}
	for _, statement := range []string{
		"CREATE TABLE entries (transfer BIGINT NOT NULL)",
		"CREATE TABLE balances (account BIGINT PRIMARY KEY, cents BIGINT NOT NULL)",
		"INSERT INTO balances VALUES " + strings.Join(rows, ", "),
	} {
		_, err := b.ledger.Exec(statement)
		check(t, err)
	}
	return b
}

func openBox(t testing.TB, db *sql.DB, dialect string) *outbox.Outbox {
	config := outbox.Config{Dialect: outbox.Dialect(dialect)}
	check(t, outbox.Migrate(t.Context(), db, config))
	box, err := outbox.Open(t.Context(), db, config)
	check(t, err)
	return box
}

func (b *bank) run() audit {
	ctx, cancel := context.WithCancel(b.t.Context())
	var supervisors sync.WaitGroup
	stop := func() {
		cancel()
		supervisors.Wait()
	}
	defer stop()
	for i, name := range []string{"relay-1", "relay-2", "single", "batches"} {
		j := b.job
		if j.Name, j.Relay, j.Batches = name+"-"+j.Group, i < 2, name == "batches"; j.Relay {
			j.DSN = b.relays
		}
		supervisors.Go(func() { b.keepKilling(ctx, j, &b.kills[i]) })
	}

	var counter errgroup.Group
	for teller := range tellers {
		counter.Go(func() error { return b.makeTransfers(ctx, teller) })
	}
	check(b.t, counter.Wait())
	// The ledger has no say in when the run is over. The kills go on to the end.
	b.await("an empty outbox", func() int64 {
		stats, err := b.box.Stats(ctx)
		check(b.t, err)
		return stats.Messages
	})
	b.await("the group to commit every message", func() int64 { return b.lag(b.job.Topic) })
	b.await("the group to commit every retry", b.retriesLeft)
	stop()
	return b.audit()
}

// keepKilling runs a job in one process after another, and ends each with SIGKILL at a random time.
func (b *bank) keepKilling(ctx context.Context, j job, kills *atomic.Int64) {
	encoded, _ := json.Marshal(j)
	for ctx.Err() == nil {
		lifetime := 300*time.Millisecond + rand.N(1200*time.Millisecond)
		if !j.Relay {
			lifetime *= 2 // it has a group to join first
			// One that is killed as it joins keeps the group's lock for a minute. The next ones go
			// ahead after 5 s, if they live that long.
			if b.stalled.Load() {
				lifetime += 12 * time.Second
			}
		}
		life, end := context.WithTimeout(ctx, lifetime)
		process := exec.CommandContext(life, "/proc/self/exe")
		process.Env, process.SysProcAttr = append(os.Environ(), jobEnv+"="+string(encoded)), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		out, err := process.CombinedOutput()
		killed := life.Err() != nil
		end()
		b.dropped.Add(int64(strings.Count(string(out), droppedLine)))
		if said := strings.ReplaceAll(string(out), droppedLine, ""); !killed || strings.Contains(said, "DATA RACE") {
			b.t.Errorf("%s: %v\n%s", j.Name, err, said)
			return
		} else if said != "" {
			b.t.Logf("%s: %s", j.Name, said)
		}
		if ctx.Err() == nil {
			kills.Add(1)
		}
	}
}

var errDeclined = errors.New("declined")

// makeTransfers gives each its own transaction, and in between rolls back some that must never arrive.
// An account has one teller, so its transfers commit in the order of their numbers.
func (b *bank) makeTransfers(ctx context.Context, teller int) error {
	enqueue := func(t transfer, outcome error) error {
		body, _ := json.Marshal(t)
		return sqldb.Transact(ctx, b.source, func(tx *sql.Tx) error {
			_, err := b.box.Enqueue(ctx, tx, &rocketmq.Message{Topic: b.job.Topic, ShardingKey: strconv.Itoa(t.From), Body: body})
			return errors.Join(err, outcome)
		})
	}
	for n := teller; n < b.count; n += tellers {
		// However fast the machine is, the transfers last through several kills.
		for i := range b.kills {
			for b.kills[i].Load() < int64(leastKills*n/(b.count-b.count/10)) && !b.t.Failed() {
				time.Sleep(10 * time.Millisecond)
			}
		}
		time.Sleep(5 * time.Second * tellers / time.Duration(b.count))
		if n%23 == 0 {
			if err := enqueue(transferNumber(n+b.count*accounts), errDeclined); !errors.Is(err, errDeclined) {
				return err
			}
		}
		if err := enqueue(transferNumber(n), nil); err != nil {
			return err
		}
	}
	return nil
}

// await waits for left to reach zero, as long as it keeps changing.
func (b *bank) await(what string, left func() int64) {
	b.t.Logf("waiting for %s: %d are left", what, left())
	for last, since := int64(-1), time.Now(); last != 0; time.Sleep(250 * time.Millisecond) {
		if now := left(); now != last {
			last, since = now, time.Now()
		} else if time.Since(since) > time.Minute || b.t.Failed() {
			b.t.Fatalf("waited in vain for %s: %d are left", what, last)
		}
		b.stalled.Store(time.Since(since) > 8*time.Second)
	}
}

// stored counts a topic's messages without reading them, which would take the consumers' time.
func (b *bank) stored(topic string) (messages int64) {
	for _, broker := range b.cluster.Brokers() {
		response := b.cluster.Call(broker, remote.Command{Code: remote.GetTopicStats, Header: remote.TopicHeader{Topic: topic}})
		if response.Code == remote.TopicNotExist {
			continue
		}
		var stats remote.TopicStats
		check(b.t, remote.Unmarshal(response.Body, &stats))
		for _, queue := range stats.Queues {
			messages += queue.MaxOffset
		}
	}
	return messages
}

func (b *bank) lag(topic string) (lag int64) {
	for q, offset := range b.cluster.Committed(b.job.Group, topic) {
		if q.ID < 1<<30 { // above that are the group's markers
			lag -= offset
		}
	}
	return lag + b.stored(topic)
}

// retriesLeft also counts the retries that are not yet due, by watching for longer than their delay of a second.
func (b *bank) retriesLeft() int64 {
	topic := "%RETRY%" + b.job.Group
	before := b.stored(topic)
	if lag := b.lag(topic); lag != 0 {
		return lag
	}
	time.Sleep(1500 * time.Millisecond)
	return b.stored(topic) - before
}

func (b *bank) audit() audit {
	a := audit{RepliesDropped: b.dropped.Load()}
	for i := range b.kills {
		a.Kills += b.kills[i].Load()
	}

	stored, latest := map[int]bool{}, map[int]int{}
	for _, record := range b.cluster.Read(b.job.Topic) {
		var t transfer
		check(b.t, json.Unmarshal(record.Body, &t))
		switch {
		case t.Number >= b.count:
			b.t.Fatalf("a transfer that was rolled back has been sent: %+v", t)
		case stored[t.Number]:
			a.StoredAgain++
		case t.Number < latest[t.From]:
			a.OutOfOrder++
		}
		stored[t.Number], latest[t.From] = true, max(latest[t.From], t.Number)
	}

	entries, err := sqldb.Select(b.t.Context(), b.ledger, sqldb.Only[int], "SELECT transfer FROM entries")
	check(b.t, err)
	booked := make([]int, b.count)
	for _, n := range entries {
		booked[n]++
	}
	var want [accounts]int64
	for n, times := range booked {
		transferNumber(n).applyTo(&want)
		if times == 0 {
			a.Missing++
		} else if times > 1 {
			a.Doubled++
		}
	}
	for account, cents := range want {
		var got int64
		check(b.t, b.ledger.QueryRow(dbtest.SQL(b.job.Dialect, "SELECT cents FROM balances WHERE account = ?"), account).Scan(&got))
		if got != cents {
			a.WrongBalances++
		}
	}
	return a
}

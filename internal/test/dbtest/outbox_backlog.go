package dbtest

import (
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer/outbox"
)

// counts returns stats without the age, which must be between oldest and a minute more.
func counts(t *testing.T, oldest time.Duration, stats outbox.Stats, err error) outbox.Stats {
	t.Helper()
	check(t, err)
	if stats.OldestAge < oldest || stats.OldestAge > oldest+time.Minute {
		t.Errorf("the oldest message's age is %v, want %v", stats.OldestAge, oldest)
	}
	stats.OldestAge = 0
	return stats
}

func backlogCountsUnsentAndFailedMessages(t *testing.T, db database) {
	box := db.openBox(outbox.Config{Table: " Events "})
	equal(t, "the table", box.Table(), "events")
	backlog, err := box.Backlog(t.Context())
	check(t, err)
	equal(t, "the backlog of an empty outbox", backlog, outbox.Stats{})

	for range 6 {
		_, err := box.Save(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("x")})
		check(t, err)
	}
	db.exec("UPDATE events SET attempts = 1 WHERE seq <= 3")
	db.exec("UPDATE events SET parked = 1, created_ms = created_ms - 3600000 WHERE seq = 1")
	backlog, err = box.Backlog(t.Context())
	equal(t, "the backlog", counts(t, time.Hour, backlog, err), outbox.Stats{Messages: 6, Retrying: 2, Parked: 1})
}

// LongBacklog tests an outbox that holds more than Backlog counts.
func LongBacklog(t *testing.T, kind Kind) {
	db := database{kind.Open(t), t, kind.Dialect}
	box := db.openBox(outbox.Config{})
	db.exec("CREATE TABLE digits (n BIGINT)")
	db.exec("INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)")
	const insert = "INSERT INTO rocketmq_outbox (lane, size, header, body, attempts, parked, created_ms) "
	db.exec(insert + "VALUES (0, 0, '', '', 1, 1, {now} - 3600000)")
	db.exec(insert + "SELECT 0, 0, '', '', 0, 0, {now} FROM digits a, digits b, digits c, digits d, digits e")

	backlog, err := box.Backlog(t.Context())
	equal(t, "the backlog", counts(t, time.Hour, backlog, err), outbox.Stats{Messages: outbox.MaxBacklog, Parked: 1})
	all, err := box.Stats(t.Context())
	equal(t, "the whole table", counts(t, time.Hour, all, err), outbox.Stats{Messages: outbox.MaxBacklog + 1, Parked: 1})
}

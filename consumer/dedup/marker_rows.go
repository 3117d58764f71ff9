package dedup

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// markersPerInsert keeps a statement under the 999 parameters of old SQLite builds.
const markersPerInsert = 256

// token is the value in the column "claim". Each claim writes a random one, by which it
// knows its own rows, since MySQL cannot return them from an insert. It also says what a row is:
//
//   - 0 or more: a marker that the first release wrote
//   - negative and odd: a marker
//   - negative and even: an alias
//
// An alias is a message's legacy marker. It is there only so that instances of the
// first release skip the message during a rolling deploy, and does not count here.
type token int64

func newToken() token { return token(-1 - 2*rand.Int64N(1<<62)) }

func (t token) alias() token   { return t - 1 }
func (t token) isAlias() bool  { return t < 0 && t%2 == 0 }
func (t token) isLegacy() bool { return t >= 0 }

// markerRows is the markers that one transaction has inserted, or found. Another's
// insert of one of them waits on the primary key until this one commits or rolls back.
type markerRows struct {
	store *SQL
	tx    statements

	legacy  map[Marker]Marker // the alias of each marker that has one
	written map[Marker]token  // the rows of this transaction
	seen    map[Marker]bool
}

func (s *SQL) insertMarkers(ctx context.Context, tx statements, markers []Marker, legacy map[Marker]Marker) (*markerRows, error) {
	m := &markerRows{store: s, tx: tx, legacy: legacy, written: make(map[Marker]token, len(markers))}
	own := newToken()
	for _, marker := range legacy {
		m.written[marker] = own.alias()
	}
	for _, marker := range markers {
		m.written[marker] = own
	}
	return m, m.insert(ctx)
}

func (s *SQL) insert(markers int) string {
	return s.table.SQL("{insert new} INTO {table} (marker, claim, expires_ms) VALUES " + sqldb.Repeat("(?, ?, {now} + ?)", markers) + "{if absent}")
}

// insert tries to write the rows in m.written, and leaves there the ones that it did write.
func (m *markerRows) insert(ctx context.Context) error {
	s, inserted := m.store, 0
	markers := distinct(slices.Collect(maps.Keys(m.written))) // claims that lock in one order do not deadlock
	for chunk := range slices.Chunk(markers, markersPerInsert) {
		statement, args := s.insertOne, make([]any, 0, 3*len(chunk))
		if len(chunk) > 1 {
			statement = s.insert(len(chunk))
		}
		for i, marker := range chunk {
			args = append(args, chunk[i][:], int64(m.written[marker]), s.retention.Milliseconds())
		}
		changed, err := m.tx.exec(ctx, statement, args...)
		if err != nil {
			return err
		}
		inserted += int(changed)
	}
	if inserted == len(markers) {
		return nil
	}
	// The first read fixes a snapshot, so it must come after every insert's wait.
	m.seen = map[Marker]bool{}
	for chunk := range slices.Chunk(markers, sqldb.MaxList) {
		if err := m.readExisting(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

// readExisting finds out which rows were there before the insert, and whether they count.
func (m *markerRows) readExisting(ctx context.Context, markers []Marker) error {
	type row struct {
		marker []byte
		token  token
	}
	in, args := sqldb.In(asKeys(markers))
	result, err := m.tx.query(ctx, m.store.table.SQL("SELECT marker, claim FROM {table} WHERE marker "+in), args...)
	if err != nil {
		return err
	}
	rows, err := sqldb.Collect(result, func(r *row) []any { return []any{&r.marker, &r.token} })
	if err != nil {
		return err
	}
	if len(rows) < len(markers) {
		return sqldb.ErrConflict // one has expired since the insert
	}
	for _, r := range rows {
		marker := Marker(r.marker)
		switch wanted := m.written[marker]; {
		case r.token == wanted:
		case r.token.isAlias() && !wanted.isAlias():
			if err := m.replaceAlias(ctx, marker, r.token); err != nil {
				return err
			}
		default:
			m.seen[marker] = r.token.isLegacy() || !wanted.isAlias()
			delete(m.written, marker)
		}
	}
	return nil
}

// replaceAlias turns an alias into a marker. A group without a namespace needs that
// when a group of the same name in a namespace has handled the key first.
func (m *markerRows) replaceAlias(ctx context.Context, marker Marker, alias token) error {
	s := m.store
	changed, err := m.tx.exec(ctx, s.table.SQL("UPDATE {table} SET claim = ?, expires_ms = {now} + ? WHERE marker = ? AND claim = ?"),
		int64(m.written[marker]), s.retention.Milliseconds(), marker[:], int64(alias))
	if err == nil && changed == 0 {
		return sqldb.ErrConflict
	}
	return err
}

func asKeys(markers []Marker) [][]byte {
	keys := make([][]byte, len(markers))
	for i := range markers {
		keys[i] = markers[i][:]
	}
	return keys
}

func (m *markerRows) Seen(marker Marker) bool { return m.seen[marker] }

// keepOnly deletes the rows that were written for other markers than done.
func (m *markerRows) keepOnly(ctx context.Context, done []Marker) error {
	unwanted := maps.Clone(m.written)
	for _, marker := range done {
		delete(unwanted, marker)
		if alias, ok := m.legacy[marker]; ok {
			delete(unwanted, alias)
		}
	}
	for chunk := range slices.Chunk(slices.Collect(maps.Keys(unwanted)), sqldb.MaxList) {
		statement, args := sqldb.Delete(m.store.table, "marker", asKeys(chunk), sqldb.Always)
		if _, err := m.tx.exec(ctx, statement, args...); err != nil {
			return err
		}
	}
	return nil
}

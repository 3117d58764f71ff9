package outbox

import (
	"context"
	"database/sql"

	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

// Dialect is a family of databases. The usual driver names, such as "pgx", serve too.
type Dialect string

// MySQL includes MariaDB.
const (
	PostgreSQL Dialect = "postgresql"
	MySQL      Dialect = "mysql"
	SQLite     Dialect = "sqlite"
)

// UnmarshalText takes the name of a constant or of a driver, in any letter case.
func (d *Dialect) UnmarshalText(text []byte) error { return sqldb.ParseDialect(d, text) }

// SchemaVersion is the version of the tables that this package reads and writes.
const SchemaVersion = 1

// ErrSchemaVersion matches the error for a database that lacks the tables, or has another version of them.
var ErrSchemaVersion = sqldb.ErrVersion

// Config sets up an [Outbox]. The zero value of a field means its default.
type Config struct {
	// Dialect is required.
	Dialect Dialect

	// Table holds the messages, and is the prefix of three small tables. It has
	// up to 48 letters, digits and underscores, and is put in lower case.
	// Default: rocketmq_outbox.
	Table string

	// MaxMessageSize is the largest body that is accepted. Give it the value
	// that the relay's producer has. Default: 4 MiB.
	MaxMessageSize int
}

// A row lives until a broker has confirmed its message. A lane is the rows of one
// topic and sharding key, and is sent in the order of seq. A failure is noted
// only in its first row, which then waits until due_ms or is parked. The other
// rows wait behind that one, and need no update.
const columns = `
  seq {serial},
  lane BIGINT NOT NULL,
  size BIGINT NOT NULL,
  created_ms BIGINT NOT NULL,
  due_ms BIGINT NOT NULL DEFAULT 0,
  attempts BIGINT NOT NULL DEFAULT 0,
  refusals BIGINT NOT NULL DEFAULT 0,
  parked SMALLINT NOT NULL DEFAULT 0,
  last_error {bytes},
  header {bytes} NOT NULL,
  body {bytes} NOT NULL`

func (c Config) schema() (sqldb.Schema, error) {
	table, err := sqldb.NewTable(string(c.Dialect), c.Table, "rocketmq_outbox")
	return sqldb.Schema{
		Table: table, Version: SchemaVersion,
		Columns: "seq, lane, size, created_ms, due_ms, attempts, refusals, parked, last_error, header, body",
		Statements: append(table.CreateTable(columns, "_by_lane", "lane, seq"),
			"CREATE TABLE IF NOT EXISTS {table_locks} (slot BIGINT NOT NULL PRIMARY KEY){engine}",
			`CREATE TABLE IF NOT EXISTS {table_lease} (
  id BIGINT NOT NULL PRIMARY KEY,
  holder BIGINT NOT NULL,
  renewals BIGINT NOT NULL,
  expires_ms BIGINT NOT NULL
){engine}`,
			"{insert new} INTO {table_lease} (id, holder, renewals, expires_ms) VALUES (1, 0, 0, 0){if absent}",
		),
	}, err
}

// Schema returns the SQL that [Migrate] applies, for a migration tool.
func Schema(config Config) (string, error) {
	schema, err := config.schema()
	if err != nil {
		return "", err
	}
	return schema.Script(), nil
}

// Migrate creates the tables if they are missing. Every instance may call it at every start.
func Migrate(ctx context.Context, db *sql.DB, config Config) error {
	schema, err := config.schema()
	if err != nil {
		return err
	}
	return schema.Migrate(ctx, db)
}

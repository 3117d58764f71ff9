package dedup

import (
	"context"
	"database/sql"
	"log/slog"
	"time"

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

// SQLConfig sets up a [SQL] store. The zero value of a field means its default.
type SQLConfig struct {
	// Dialect is required.
	Dialect Dialect

	// Table holds the markers, of any number of groups and namespaces. Groups of one
	// name and namespace share their markers, even on different clusters. It has up to 48
	// letters, digits and underscores, and is put in lower case. Default: rocketmq_dedup.
	Table string

	// Retention is how long a marker is kept at least. A duplicate that comes
	// later is handled again. Default: 7 days.
	Retention time.Duration

	// Isolation is the level of the handlers' transactions. Default: the database's.
	Isolation sql.IsolationLevel `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// IsolationLevel stands in for Isolation, whose type has no names to load by:
	// it is "isolation" in a file or the environment. Set only one of the two.
	IsolationLevel IsolationLevel `env:"ISOLATION" envconfig:"Isolation" json:"Isolation" koanf:"Isolation" mapstructure:"Isolation" toml:"Isolation" yaml:"isolation"`

	// Logger is told when old markers cannot be deleted. Default: logrus's standard logger.
	Logger *slog.Logger `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`
}

func (c SQLConfig) schema() (sqldb.Schema, error) {
	table, err := sqldb.NewTable(string(c.Dialect), c.Table, "rocketmq_dedup")
	return sqldb.Schema{
		Table: table, Version: SchemaVersion, Columns: "marker, claim, expires_ms",
		Statements: table.CreateTable(`
  marker {hash} NOT NULL PRIMARY KEY,
  claim BIGINT NOT NULL,
  expires_ms BIGINT NOT NULL`, "_by_expiry", "expires_ms"),
	}, err
}

// Schema returns the SQL that [Migrate] applies, for a migration tool.
func Schema(config SQLConfig) (string, error) {
	schema, err := config.schema()
	if err != nil {
		return "", err
	}
	return schema.Script(), nil
}

// Migrate creates the tables if they are missing. Every instance may call it at every start.
func Migrate(ctx context.Context, db *sql.DB, config SQLConfig) error {
	schema, err := config.schema()
	if err != nil {
		return err
	}
	return schema.Migrate(ctx, db)
}

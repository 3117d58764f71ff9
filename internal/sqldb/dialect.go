// Package sqldb holds what differs between the databases that the outbox and
// the de-duplication store run on, and the versioning of their schemas.
package sqldb

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/enum"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// Dialect is a family of databases.
type Dialect int

// MySQL includes MariaDB.
const (
	PostgreSQL Dialect = iota
	MySQL
	SQLite
)

var dialects = enum.NewSet("Dialect",
	enum.Of(PostgreSQL, "PostgreSQL", "postgres", "pgx"),
	enum.Of(MySQL, "MySQL", "MariaDB"),
	enum.Of(SQLite, "SQLite", "sqlite3"),
)

// ParseDialect stores the constant of a public Dialect type that text names. Those are our names in lower case.
func ParseDialect[T ~string](into *T, text []byte) error {
	if len(bytes.TrimSpace(text)) == 0 {
		*into = "" // NewTable refuses it, if the config is ever used
		return nil
	}
	var d Dialect
	if err := dialects.Parse(&d, text); err != nil {
		return err
	}
	*into = T(strings.ToLower(enum.Name(dialects, d)))
	return nil
}

// words spells each {word} of a statement, by Dialect.
var words = map[string][3]string{
	// Epoch milliseconds by the database's clock, the only one that all instances share.
	"{now}": {
		"CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)",
		"(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)",
		"CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
	},
	"{serial}": {
		"BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
		"BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY",
		"INTEGER PRIMARY KEY AUTOINCREMENT",
	},
	// Users' text is stored as bytes or as a hash, so no collation or character set touches it.
	"{bytes}":  {"BYTEA", "LONGBLOB", "BLOB"},
	"{hash}":   {"BYTEA", "BINARY(32)", "BLOB"},
	"{engine}": {"", " ENGINE=InnoDB", ""},

	"{insert new}": {"INSERT", "INSERT IGNORE", "INSERT"},
	"{if absent}":  {" ON CONFLICT DO NOTHING", "", " ON CONFLICT DO NOTHING"},
}

// Table is a main table, and the prefix of those that go with it.
type Table struct {
	Dialect Dialect
	Name    string
}

var (
	tableName  = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,47}$`)
	tableWords = regexp.MustCompile(`\{table(\w*)\}`)
)

// NewTable checks a user's Dialect and Table settings.
func NewTable(dialect, name, defaultName string) (Table, error) {
	var d Dialect
	if err := cmp.Or(
		invalid.Unless(strings.TrimSpace(dialect) != "", "Dialect", "it must be PostgreSQL, MySQL or SQLite"),
		dialects.Parse(&d, []byte(dialect)),
	); err != nil {
		return Table{}, err
	}
	name = cmp.Or(strings.ToLower(strings.TrimSpace(name)), defaultName)
	if !tableName.MatchString(name) {
		return Table{}, invalid.Field("Table", fmt.Sprintf("%.80q is not 1 to 48 ASCII letters, digits and underscores with no digit first", name))
	}
	return Table{d, name}, nil
}

// SQL turns a template into a statement. Besides the words above, {table} is
// the table's name, {table_x} that name with the suffix _x, and ? a parameter.
func (t Table) SQL(template string) string {
	for word, spellings := range words {
		template = strings.ReplaceAll(template, word, spellings[t.Dialect])
	}
	quote := [...]string{`"`, "`", `"`}[t.Dialect]
	template = tableWords.ReplaceAllString(template, quote+t.Name+"${1}"+quote)
	if t.Dialect != PostgreSQL {
		return template
	}
	var numbered strings.Builder
	for i, part := range strings.Split(template, "?") {
		if i > 0 {
			numbered.WriteString("$" + strconv.Itoa(i))
		}
		numbered.WriteString(part)
	}
	return numbered.String()
}

// Repeat returns n copies of item with commas between them.
func Repeat(item string, n int) string { return strings.Repeat(item+", ", n-1) + item }

package dedup

import (
	"database/sql"

	"github.com/rocketmqgo/rocketmq-go/internal/enum"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// IsolationLevel is a [sql.IsolationLevel] that loads by name.
type IsolationLevel sql.IsolationLevel

var isolationLevels = enum.NewSet("Isolation",
	enum.Of(IsolationLevel(sql.LevelDefault), "Default", "LevelDefault"),
	enum.Of(IsolationLevel(sql.LevelReadUncommitted), "ReadUncommitted", "LevelReadUncommitted"),
	enum.Of(IsolationLevel(sql.LevelReadCommitted), "ReadCommitted", "LevelReadCommitted"),
	enum.Of(IsolationLevel(sql.LevelWriteCommitted), "WriteCommitted", "LevelWriteCommitted"),
	enum.Of(IsolationLevel(sql.LevelRepeatableRead), "RepeatableRead", "LevelRepeatableRead"),
	enum.Of(IsolationLevel(sql.LevelSnapshot), "Snapshot", "LevelSnapshot"),
	enum.Of(IsolationLevel(sql.LevelSerializable), "Serializable", "LevelSerializable"),
	enum.Of(IsolationLevel(sql.LevelLinearizable), "Linearizable", "LevelLinearizable"),
)

// String returns a name such as "ReadCommitted".
func (l IsolationLevel) String() string { return enum.Name(isolationLevels, l) }

// MarshalText returns the same name.
func (l IsolationLevel) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText takes the name that SQL or package sql has for a level, in any letter case.
func (l *IsolationLevel) UnmarshalText(text []byte) error { return isolationLevels.Parse(l, text) }

func (c SQLConfig) checkIsolation() error {
	return invalid.Unless(c.Isolation == 0 || c.IsolationLevel == 0, "Isolation", "set either it or IsolationLevel")
}

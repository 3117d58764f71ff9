package sqldb

import (
	"math/bits"
	"strings"
)

// MaxList is the most values to put in one list. MariaDB plans one of 1,000 as a join.
const MaxList = 512

// Key is the type of a primary key.
type Key interface{ int64 | []byte }

// In returns an IN clause for one key or more, and its arguments. It pads them
// to a power of two, so that drivers which cache statements see only a few.
func In[K Key](keys []K) (clause string, args []any) {
	args = make([]any, 1<<bits.Len(uint(len(keys)-1)))
	for i := range args {
		args[i] = keys[min(i, len(keys)-1)]
	}
	return "IN (" + Repeat("?", len(args)) + ")", args
}

// Delete returns the statement that deletes the rows of t that have these
// primary keys, if they meet the condition.
func Delete[K Key](t Table, column string, keys []K, condition string) (statement string, args []any) {
	if t.Dialect == MySQL {
		join, args := joinKeys(column, keys)
		return t.SQL("DELETE {table} FROM " + join + " WHERE " + condition), args
	}
	in, args := In(keys)
	return t.SQL("DELETE FROM {table} WHERE " + column + " " + in + " AND " + condition), args
}

// Update is like Delete. The values are for the parameters in set.
func Update[K Key](t Table, column string, keys []K, condition, set string, values ...any) (statement string, args []any) {
	if t.Dialect == MySQL {
		join, args := joinKeys(column, keys)
		return t.SQL("UPDATE " + join + " SET " + set + " WHERE " + condition), append(args, values...)
	}
	in, args := In(keys)
	return t.SQL("UPDATE {table} SET " + set + " WHERE " + column + " " + in + " AND " + condition), append(values, args...)
}

// Always is the condition that every row meets.
const Always = "1 = 1"

// joinKeys makes InnoDB look up each key by itself. Given an IN list it scans,
// and waits for the uncommitted rows of other transactions that lie in between.
func joinKeys[K Key](column string, keys []K) (join string, args []any) {
	value := "?"
	if _, binary := any(keys).([][]byte); binary {
		value = "CAST(? AS BINARY)"
	}
	for _, key := range keys {
		args = append(args, key)
	}
	return "(SELECT " + value + " AS wanted" + strings.Repeat(" UNION ALL SELECT "+value, len(keys)-1) +
		") AS chosen STRAIGHT_JOIN {table} FORCE INDEX (PRIMARY) ON " + column + " = wanted", args
}

package sqldb

import (
	"reflect"

	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// CheckTx refuses a pool or a connection that was passed for a transaction. It
// would run the same statements, but commit each of them by itself.
func CheckTx(tx any) error {
	type transaction interface {
		Commit() error
		Rollback() error
	}
	if _, ok := tx.(transaction); !ok && tx != nil {
		return invalid.Fieldf("tx", "a %T is not a transaction", tx)
	}
	return NotNil("tx", tx)
}

// CheckPgx refuses a nil handle of pgx, and a table that is not on PostgreSQL.
func (t Table) CheckPgx(field string, handle any) error {
	if t.Dialect != PostgreSQL {
		return invalid.Field("Dialect", "pgx needs PostgreSQL")
	}
	return NotNil(field, handle)
}

// NotNil refuses nil, and a nil pointer in an interface, which is what a failed Begin leaves in GORM's.
func NotNil(field string, handle any) error {
	v := reflect.ValueOf(handle)
	return invalid.Unless(v.IsValid() && (v.Kind() != reflect.Pointer || !v.IsNil()), field, "it is nil")
}

package sqldb_test

import (
	"errors"
	"testing"

	"github.com/rocketmqgo/rocketmq-go/internal/sqldb"
)

func TestOnlyALostRaceIsAConflict(t *testing.T) {
	for text, want := range map[string]bool{
		"Error 1213 (40001): Deadlock found when trying to get lock":                 true,
		"Error 1020 (HY000): Record has changed since last read in table 'accounts'": true,
		"Error 1062 (23000): Duplicate entry '1020' for key 'PRIMARY'":               false,
	} {
		if got := sqldb.IsConflict(errors.New(text)); got != want {
			t.Errorf("%q counts as a conflict: %t", text, got)
		}
	}
}

package outbox_test

import (
	"testing"

	"github.com/rocketmqgo/rocketmq-go/internal/test/dbtest"
)

func TestLongBacklog(t *testing.T) { dbtest.LongBacklog(t, dbtest.SQLite) }

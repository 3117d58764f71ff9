package consumer_test

import (
	"flag"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

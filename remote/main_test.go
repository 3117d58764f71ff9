package remote_test

import (
	"errors"
	"flag"
	"reflect"
	"testing"

	"go.uber.org/goleak"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	goleak.VerifyTestMain(m)
}

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func noError(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func equal[T any](t tester, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("\n got %+v\nwant %+v", got, want)
	}
}

func isError(t tester, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want one that matches %q", err, want)
	}
}

// decoded reports whether a parser succeeded, and checks that it fails only with ErrMalformed.
func decoded(t tester, err error) bool {
	t.Helper()
	if err != nil {
		isError(t, err, remote.ErrMalformed)
	}
	return err == nil
}

package upperhex_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/rocketmqgo/rocketmq-go/internal/upperhex"
)

func TestAppendAgreesWithFmt(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for i := range 1000 {
		bytes := make([]byte, 4*(i%8))
		_, _ = random.Read(bytes)
		if got, want := string(upperhex.Append([]byte("id "), bytes)), fmt.Sprintf("id %X", bytes); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

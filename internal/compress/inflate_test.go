package compress_test

import (
	"bytes"
	stdzlib "compress/zlib"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/rocketmqgo/rocketmq-go/internal/compress"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

var storedFormats = map[string]int32{"zlib without a type": 0x001, "zlib": 0x301, "lz4": 0x101, "zstd": 0x201}

// streamed compresses as Java does: a stream that does not state its size.
func streamed(t testing.TB, sysFlag int32, body []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	switch sysFlag & remote.SysCompressionMask {
	case remote.SysLZ4:
		frames := lz4.NewWriter(&out)
		_ = frames.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))
		w = frames
	case remote.SysZstd:
		w, _ = zstd.NewWriter(&out, zstd.WithWindowSize(1<<20), zstd.WithEncoderConcurrency(1))
	default:
		w = stdzlib.NewWriter(&out)
	}
	if _, err := w.Write(body); err != nil || w.Close() != nil {
		t.Fatal("compressing failed", err)
	}
	return out.Bytes()
}

func TestABodyInflatesUpToTheLimit(t *testing.T) {
	body := bytes.Repeat([]byte("rocket"), 1000)
	inflater := compress.Inflater{Limit: len(body) - 1}
	for name, sysFlag := range storedFormats {
		for range 3 { // readers are reused, after a failure too
			if got, err := inflater.Inflate(streamed(t, sysFlag, body[1:]), sysFlag); err != nil || !bytes.Equal(got, body[1:]) {
				t.Errorf("%s at the limit: %d bytes, %v", name, len(got), err)
			}
			if _, err := inflater.Inflate(streamed(t, sysFlag, body), sysFlag); err == nil || !strings.Contains(err.Error(), "MaxInflatedSize") {
				t.Errorf("%s past the limit: %v", name, err)
			}
		}
	}
}

func TestABombIsRefusedWithoutBeingInflated(t *testing.T) {
	zeros := make([]byte, 32<<20)
	for name, sysFlag := range storedFormats {
		bomb := streamed(t, sysFlag, zeros)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := (&compress.Inflater{Limit: 1024}).Inflate(bomb, sysFlag)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || used > 16<<20 {
			t.Errorf("%s: %v after allocating %d bytes", name, err, used)
		}
	}
}

func TestADamagedBodyIsAnErrorAndNeverAShorterBody(t *testing.T) {
	body := bytes.Repeat([]byte("rocket"), 25_000) // several blocks in each format
	inflater := compress.Inflater{Limit: 1 << 20}
	for name, sysFlag := range storedFormats {
		whole := streamed(t, sysFlag, body)
		for size := range whole {
			if got, err := inflater.Inflate(whole[:size], sysFlag); err == nil && !bytes.Equal(got, body) {
				t.Errorf("%s cut to %d of %d bytes gave %d bytes", name, size, len(whole), len(got))
			}
		}
		if _, err := inflater.Inflate(body, sysFlag); err == nil {
			t.Errorf("%s: plain text inflated", name)
		}
	}
	if _, err := inflater.Inflate(body, 0x401); err == nil {
		t.Error("an unknown format inflated")
	}
}

func FuzzInflate(f *testing.F) {
	for _, sysFlag := range storedFormats {
		f.Add(streamed(f, sysFlag, []byte("rocket rocket rocket")), sysFlag)
	}
	inflater := compress.Inflater{Limit: 4096}
	f.Fuzz(func(t *testing.T, body []byte, sysFlag int32) {
		if got, err := inflater.Inflate(body, sysFlag|remote.SysCompressed); err == nil && (len(got) == 0 || len(got) > inflater.Limit) {
			t.Fatalf("inflated to %d bytes", len(got))
		}
	})
}

// Package compress reads and writes the three body formats that a message's
// SysFlag can name: a zlib stream, an LZ4 frame and a zstd frame.
package compress

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Inflater decompresses bodies. It is safe for concurrent use. Its pools are
// not global, because a zstd decoder holds channels, which belong to their
// synctest bubble.
type Inflater struct {
	Limit int // the most bytes that a body may expand to

	zlib, lz4, zstd sync.Pool
}

// Inflate returns the body that was sent, which is body itself unless sysFlag says it is compressed.
func (f *Inflater) Inflate(body []byte, sysFlag int32) ([]byte, error) {
	if sysFlag&remote.SysCompressed == 0 {
		return body, nil
	}
	reader, pool, err := f.open(bytes.NewReader(body), sysFlag&remote.SysCompressionMask)
	if err != nil {
		return nil, err
	}
	defer pool.Put(reader)
	inflated, err := io.ReadAll(io.LimitReader(reader, int64(f.Limit)+1))
	if len(inflated) > f.Limit {
		return nil, fmt.Errorf("the body inflates past MaxInflatedSize (%d bytes)", f.Limit)
	}
	if err == nil && len(inflated) == 0 {
		err = io.ErrUnexpectedEOF // no client sends an empty body
	}
	return inflated, err
}

func (f *Inflater) open(source io.Reader, format int32) (io.Reader, *sync.Pool, error) {
	switch format {
	case 0, remote.SysZlib:
		if r, ok := f.zlib.Get().(io.Reader); ok {
			return r, &f.zlib, r.(zlib.Resetter).Reset(source, nil)
		}
		r, err := zlib.NewReader(source)
		return r, &f.zlib, err
	case remote.SysLZ4:
		if r, ok := f.lz4.Get().(*lz4.Reader); ok {
			r.Reset(source)
			return r, &f.lz4, nil
		}
		return lz4.NewReader(source), &f.lz4, nil
	case remote.SysZstd:
		if r, ok := f.zstd.Get().(*zstd.Decoder); ok {
			return r, &f.zstd, r.Reset(source)
		}
		// With a concurrency of 1 the decoder starts no goroutine. The window is
		// allocated up front, and 128 MiB is the most that any zstd level asks for.
		r, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		return r, &f.zstd, err
	default:
		return nil, nil, fmt.Errorf("unknown compression type %d", format>>8)
	}
}

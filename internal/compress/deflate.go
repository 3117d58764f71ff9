package compress

import (
	"bytes"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Deflater compresses bodies. It is safe for concurrent use.
type Deflater struct {
	Format int32 // remote.SysZlib, remote.SysLZ4 or remote.SysZstd
	Level  int   // from 1, the fastest, to 9, the smallest

	streams sync.Pool
}

type stream struct {
	out     bytes.Buffer
	encoder interface {
		io.WriteCloser
		Reset(io.Writer)
	}
}

// Append appends body to dst, compressed if that makes it smaller, and returns
// the bits of SysFlag that say which.
func (d *Deflater) Append(dst, body []byte) (_ []byte, sysFlag int32) {
	s, ok := d.streams.Get().(*stream)
	if !ok {
		s = d.newStream()
	}
	defer d.streams.Put(s)
	s.out.Reset()
	s.encoder.Reset(&s.out)
	if _, err := s.encoder.Write(body); err != nil || s.encoder.Close() != nil || s.out.Len() >= len(body) {
		return append(dst, body...), 0
	}
	return append(dst, s.out.Bytes()...), remote.SysCompressed | d.Format
}

// newStream ignores errors, which only a level outside 1 to 9 could cause.
func (d *Deflater) newStream() *stream {
	switch d.Format {
	case remote.SysLZ4:
		// LZ4 is chosen for speed, so only the levels above the middle one leave its fast mode.
		level := lz4.Fast
		if d.Level > 5 {
			level = lz4.Level1 << (d.Level - 1)
		}
		encoder := lz4.NewWriter(nil)
		_ = encoder.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.CompressionLevelOption(level))
		return &stream{encoder: encoder}
	case remote.SysZstd:
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20),
			zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(d.Level)))
		return &stream{encoder: encoder}
	default:
		encoder, _ := zlib.NewWriterLevel(nil, d.Level)
		return &stream{encoder: encoder}
	}
}

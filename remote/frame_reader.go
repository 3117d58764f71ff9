package remote

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
)

const (
	readBufferSize   = 16 << 10
	maxScratchToKeep = 64 << 10
)

// FrameReader decodes the frames of a stream.
type FrameReader struct {
	in      *bufio.Reader
	header  []byte // reused from frame to frame
	scratch []byte
	popped  atomic.Bool // a POP has been sent the other way
	listed  atomic.Bool // so has a request for a listing
}

// NewFrameReader returns a reader that buffers r.
func NewFrameReader(r io.Reader) *FrameReader {
	return &FrameReader{in: bufio.NewReaderSize(r, readBufferSize)}
}

// Read returns the next command, which shares no memory with any other. After
// an error the stream is out of step and must be closed.
func (r *FrameReader) Read() (Command, error) {
	prefix, err := r.in.Peek(4)
	if err != nil {
		return Command{}, err
	}
	size := int64(be.Uint32(prefix)) + 4
	if size > MaxFrameSize && (!r.popped.Load() || size > MaxPopReplySize) && (!r.listed.Load() || size > MaxListingSize) {
		return Command{}, fmt.Errorf("%w: %w", malformed("frame of %d bytes", size), ErrFrameTooLarge)
	}
	if size < prefixSize {
		return Command{}, malformed("frame of %d bytes", size)
	}
	if prefix, err = r.in.Peek(prefixSize); err != nil {
		return Command{}, err
	}
	encoding, headerSize := prefix[4], int(be.Uint32(prefix[4:])&0xFFFFFF)
	bodySize := int(size) - prefixSize - headerSize
	if bodySize < 0 || encoding > wireBinary {
		return Command{}, malformed("frame: %d bytes with a header of %d in encoding %d", size, headerSize, encoding)
	}

	r.header = slices.Grow(r.header[:0], prefixSize+headerSize)[:prefixSize+headerSize]
	if _, err := io.ReadFull(r.in, r.header); err != nil {
		return Command{}, err
	}
	var c Command
	if encoding == wireJSON {
		r.scratch, err = decodeJSONHeader(r.header[prefixSize:], r.scratch[:0], &c)
	} else {
		err = decodeBinaryHeader(r.header[prefixSize:], &c)
	}
	if cap(r.header) > maxScratchToKeep {
		r.header, r.scratch = nil, nil
	}
	if err == nil && bodySize > 0 {
		c.Body = make([]byte, bodySize)
		_, err = io.ReadFull(r.in, c.Body)
	}
	return c, err
}

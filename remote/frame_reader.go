package remote

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
)

const (
	readBufferSize   = 16 << 10
	maxScratchToKeep = 64 << 10

	// overread is how far the read of a long body may go on, which saves the next header a read of its own.
	overread = 512
)

// FrameReader decodes the frames of a stream.
type FrameReader struct {
	source  rewindable
	in      *bufio.Reader // of source
	header  []byte        // reused from frame to frame
	scratch []byte
}

// NewFrameReader returns a reader that buffers r.
func NewFrameReader(r io.Reader) *FrameReader {
	frames := &FrameReader{source: rewindable{stream: r}}
	frames.in = bufio.NewReaderSize(&frames.source, readBufferSize)
	return frames
}

// Read returns the next command, which shares no memory with any other. After
// an error the stream is out of step and must be closed.
func (r *FrameReader) Read() (Command, error) {
	prefix, err := r.in.Peek(4)
	if err != nil {
		return Command{}, err
	}
	size := int64(be.Uint32(prefix)) + 4
	if size > MaxFrameSize {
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
		c.Body, err = r.readBody(bodySize)
	}
	return c, err
}

// readBody lets a long body bypass the buffer.
func (r *FrameReader) readBody(size int) ([]byte, error) {
	buffered := r.in.Buffered()
	if size-buffered < readBufferSize {
		body := make([]byte, size)
		_, err := io.ReadFull(r.in, body)
		return body, err
	}
	body := make([]byte, size+overread)
	_, _ = io.ReadFull(r.in, body[:buffered]) // they are there
	read, err := io.ReadAtLeast(&r.source, body[buffered:], size-buffered)
	if err != nil {
		return nil, err
	}
	r.source.ahead.Write(body[size : buffered+read])
	return body[:size:size], nil
}

// rewindable is a stream that gives first what was read too far.
type rewindable struct {
	ahead  bytes.Buffer
	stream io.Reader
}

func (r *rewindable) Read(into []byte) (int, error) {
	if r.ahead.Len() > 0 {
		return r.ahead.Read(into)
	}
	return r.stream.Read(into)
}

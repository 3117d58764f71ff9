package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmqgo/rocketmq-go"
)

const (
	// maxBatchSize bounds the lines that are sent together, and those that are read ahead meanwhile.
	maxBatchSize = maxBody

	// messageOverhead is about what a message takes besides its body and properties. It bounds the number of short lines.
	messageOverhead = 256
)

// lineInput is text with a message on each line that is not blank.
type lineInput struct {
	text    io.Reader
	maxLine int
	parse   func(line []byte) (*rocketmq.Message, error) // must not keep line
}

// plainInput makes each line the body of a copy of template.
func plainInput(in io.Reader, template rocketmq.Message) lineInput {
	return lineInput{text: in, maxLine: maxBody, parse: func(line []byte) (*rocketmq.Message, error) {
		m := template
		m.Body = bytes.Clone(line)
		return &m, nil
	}}
}

type inputLine struct {
	number  int
	message *rocketmq.Message
	size    int // at most maxBatchSize
}

// lineReader reads ahead while the lines before are being sent.
type lineReader struct {
	lines chan inputLine
	room  *semaphore.Weighted // for their sizes
	end   error               // why lines was closed: io.EOF, or what is wrong with the next line
}

// readLines reads until ctx ends, or a line cannot be parsed or fails check.
func readLines(ctx context.Context, input lineInput, check func(*rocketmq.Message) error) *lineReader {
	r := &lineReader{lines: make(chan inputLine, maxBatchSize/messageOverhead), room: semaphore.NewWeighted(maxBatchSize)}
	go func() { // a read of standard input cannot be cancelled, but the program exits
		defer close(r.lines)
		r.end = r.read(ctx, input, check)
	}()
	return r
}

func (r *lineReader) read(ctx context.Context, input lineInput, check func(*rocketmq.Message) error) error {
	scanner := bufio.NewScanner(input.text)
	scanner.Buffer(make([]byte, bufio.MaxScanTokenSize), input.maxLine+len("\r\n"))
	number := 1
	for ; scanner.Scan() && scanner.Err() == nil; number++ { // after a failed read, the last line may be cut short
		line := scanner.Bytes()
		if number == 1 {
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		m, err := input.parse(line)
		if err == nil {
			err = check(m)
		}
		if err != nil {
			return usagef("line %d: %w", number, err)
		}
		size := min(len(m.Body)+m.PropertiesSize()+messageOverhead, maxBatchSize)
		if err := r.room.Acquire(ctx, int64(size)); err != nil {
			return err
		}
		r.lines <- inputLine{number, m, size}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return usagef("line %d: it is longer than %d MiB", number, input.maxLine>>20)
	case err != nil:
		return fmt.Errorf("line %d: %w", number, err)
	default:
		return io.EOF
	}
}

// next waits for one line, and adds those that have been read already until their size reaches limit.
// Without a line it returns why there are no more: io.EOF, a bad line or the end of ctx.
func (r *lineReader) next(ctx context.Context, limit int) (batch []inputLine, size int, err error) {
	for ctx.Err() == nil {
		select {
		case line, ok := <-r.lines:
			if !ok {
				return nil, 0, r.end
			}
			if batch, size = append(batch, line), size+line.size; size >= limit || len(r.lines) == 0 {
				r.room.Release(int64(size))
				return batch, size, nil
			}
		case <-ctx.Done():
		}
	}
	return nil, 0, ctx.Err()
}

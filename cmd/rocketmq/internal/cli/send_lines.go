package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

const (
	// batchTime is how long a batch should take. All its lines share one timeout, which must suffice on a slow network too.
	batchTime = time.Second

	// interruptGrace lets the batch under way finish after an interrupt, so that what became of each line is known.
	interruptGrace = 2 * batchTime

	// delayedAtOnce bounds the sends of delayed messages, which need a request each.
	delayedAtOnce = 256
)

// lineSender sends the lines of an input, one batch at a time, and prints their results in order.
type lineSender struct {
	*app
	producer *producer.Producer
	config   producer.Config
	verbose  bool // each result names its line, and a success is summed up too

	sent, failed, last int
}

// run stops before the first line that is bad, and after the first batch in which a send has failed.
func (s *lineSender) run(ctx context.Context, input lineInput) error {
	progress, stopProgress := s.progress("sending")
	defer stopProgress()
	if isTerminal(s.out) || isTerminal(s.in) { // the results show the progress
		stopProgress()
	}
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	lines := readLines(reading, input, s.config.ValidateMessage)

	sending, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(interruptGrace, abort) })()

	out := bufio.NewWriterSize(s.out, 64<<10)
	s.out = out
	// The first line goes alone. So a wrong topic or password fails only that one.
	for limit := 0; ; {
		batch, size, err := lines.next(ctx, limit)
		if err == nil {
			began := time.Now()
			results := s.send(sending, batch)
			limit = s.nextLimit(size, time.Since(began))
			s.print(batch, results)
			progress.Store(int64(s.sent))
			if s.writeErr = cmp.Or(s.writeErr, out.Flush()); s.failed == 0 && s.writeErr == nil {
				continue
			}
			stopProgress()
			err = cmp.Or(s.noteFailures(batch, results), s.writeErr)
		}
		stopProgress()
		return s.sumUp(err)
	}
}

// nextLimit returns the size that can be sent in batchTime, at the rate of the last batch.
func (s *lineSender) nextLimit(size int, took time.Duration) int {
	allowed := batchTime
	if timeout := s.config.SendMsgTimeout; timeout > 0 {
		allowed = min(allowed, timeout/4)
	}
	return int(min(float64(size)*allowed.Seconds()/max(took, time.Microsecond).Seconds(), maxBatchSize))
}

// send returns a result for each line. It may leave out the last ones, which were not tried after a failure.
func (s *lineSender) send(ctx context.Context, batch []inputLine) []producer.BatchResult {
	messages := make([]*rocketmq.Message, len(batch))
	for i, line := range batch {
		messages[i] = line.message
	}
	first, p := messages[0], s.producer
	inOrder := first.ShardingKey != ""
	if s.sent > 0 { // so the route is known
		// Requests overtake each other unless they name their queue, and a topic with only one is read in order.
		if queues, _ := p.Queues(ctx, first.Topic); len(queues) == 1 {
			p, inOrder = p.To(queues[0]), true
		}
	}
	if first.Delay == 0 && first.DelayLevel == 0 {
		results, _ := p.SendBatch(ctx, messages)
		return results
	}

	// The flags have delayed them all, and a batch cannot hold a delayed message.
	results := make([]producer.BatchResult, len(messages))
	var sends errgroup.Group
	sends.SetLimit(delayedAtOnce)
	for i, m := range messages {
		send := func() error {
			results[i].SendResult, results[i].Err = p.Send(ctx, m)
			return results[i].Err
		}
		if !inOrder {
			sends.Go(send)
		} else if send() != nil {
			return results[:i+1]
		}
	}
	_ = sends.Wait() // the results have the errors
	return results
}

func (s *lineSender) print(batch []inputLine, results []producer.BatchResult) {
	for i, result := range results {
		if s.last = batch[i].number; s.verbose {
			s.printSent(result.SendResult, s.last)
		} else {
			s.printSent(result.SendResult, 0)
		}
		if result.Err == nil {
			s.sent++
		} else {
			s.failed++
		}
	}
}

// noteFailures names the lines that failed, with neighbours that failed alike as a range. It returns the first failure.
func (s *lineSender) noteFailures(batch []inputLine, results []producer.BatchResult) (first error) {
	for next := 0; next < len(results); {
		from, err := next, results[next].Err
		if next++; err == nil {
			continue
		}
		for next < len(results) && results[next].Err != nil && results[next].Err.Error() == err.Error() {
			next++
		}
		first = cmp.Or(first, fmt.Errorf("line %d: %w", batch[from].number, err))
		if next-from > 1 {
			s.notef("lines %d to %d: %s", batch[from].number, batch[next-1].number, human.Error(err))
		} else {
			s.notef("line %d: %s", batch[from].number, human.Error(err))
		}
	}
	return first
}

// sumUp says how far the input was sent, and returns the command's error.
func (s *lineSender) sumUp(end error) error {
	switch count := human.Count(s.sent, "message"); {
	case errors.Is(end, io.EOF) && s.failed == 0:
		if s.verbose {
			s.notef("Sent %s.", count)
		}
		return nil
	case s.last == 0:
		s.notef("Nothing was sent.")
	case s.failed > 0:
		s.notef("Sent %s: all up to line %d, except for the %s named above. No later line was sent.", count, s.last, human.Count(s.failed, "line"))
	default:
		s.notef("Sent %s: all up to line %d. No later line was sent.", count, s.last)
	}
	return end
}

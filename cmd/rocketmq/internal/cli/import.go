package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

const (
	// maxJSONLine has room for the largest body with each byte escaped, as in \u001b.
	maxJSONLine = 8 * maxBody

	// A batch is the messages that are read within importLinger, up to importBatch of them or maxBody bytes.
	importBatch  = 256
	importLinger = 20 * time.Millisecond
)

// importedLine is a line of the input: a message, or why it is none.
type importedLine struct {
	number  int
	message *rocketmq.Message
	err     error
}

// importer sends the messages that --json has printed.
type importer struct {
	*app
	producer *producer.Producer
	config   producer.Config
	topic    string
	keepIDs  bool
}

// run stops at the first line that is bad, and after the first batch in which a send has failed.
func (im importer) run(ctx context.Context) error {
	sent, stop := im.sendProgress()
	defer stop()
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	lines := make(chan importedLine)
	go im.read(reading, lines) // a read of standard input cannot be cancelled, but the program exits

	last, failed := 0, 0
	for {
		batch, end := nextBatch(ctx, lines)
		messages := make([]*rocketmq.Message, len(batch))
		for i, line := range batch {
			messages[i], last = line.message, line.number
		}
		// An interrupt lets the batch finish, so that what became of each line is known.
		results, _ := im.producer.SendBatch(context.WithoutCancel(ctx), messages)
		for i, result := range results {
			if im.printSent(result.SendResult, batch[i].number); result.Err == nil {
				sent.Add(1)
				continue
			}
			stop()
			im.notef("line %d: %s", batch[i].number, human.Error(result.Err))
			if failed++; failed == 1 {
				end = fmt.Errorf("line %d: %w", batch[i].number, result.Err)
			}
		}
		if end == nil && im.writeErr == nil {
			continue
		}
		stop()
		switch count := human.Count(sent.Load(), "message"); {
		case errors.Is(end, io.EOF) && failed == 0:
			im.notef("Sent %s.", count)
			return nil
		case last == 0:
			im.notef("Nothing was sent.")
		case failed > 0:
			im.notef("Sent %s: all up to line %d, except for the %s named above. No later line was sent.", count, last, human.Count(failed, "line"))
		default:
			im.notef("Sent %s: all up to line %d. No later line was sent.", count, last)
		}
		return end
	}
}

// nextBatch returns messages, and with the last of them why there are no more: io.EOF, a bad line or the end of ctx.
func nextBatch(ctx context.Context, lines <-chan importedLine) (batch []importedLine, end error) {
	var linger <-chan time.Time
	for size := 0; len(batch) < importBatch && size < maxBody; {
		select {
		case line := <-lines:
			if line.err != nil {
				return batch, line.err
			}
			if batch, size = append(batch, line), size+len(line.message.Body); linger == nil {
				linger = time.After(importLinger)
			}
		case <-linger:
			return batch, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return batch, nil
}

// asUTF8 follows a byte order mark and drops it. Windows PowerShell saves a command's output as UTF-16.
func asUTF8(text io.Reader) io.Reader {
	return transform.NewReader(text, unicode.BOMOverride(transform.Nop))
}

// read ends with a line that has an error, which is io.EOF if all were good.
func (im importer) read(ctx context.Context, lines chan<- importedLine) {
	scanner := bufio.NewScanner(asUTF8(im.in))
	scanner.Buffer(nil, maxJSONLine)
	for line := (importedLine{number: 1}); line.err == nil; line.number++ {
		switch {
		case scanner.Scan():
			if len(bytes.TrimSpace(scanner.Bytes())) == 0 {
				continue
			}
			if line.message, line.err = im.parse(scanner.Bytes()); line.err != nil {
				line.err = usagef("line %d: %w", line.number, line.err)
			}
		case errors.Is(scanner.Err(), bufio.ErrTooLong):
			line.err = usagef("line %d: it is longer than %d MiB", line.number, maxJSONLine>>20)
		case scanner.Err() != nil:
			line.err = fmt.Errorf("line %d: %w", line.number, scanner.Err())
		default:
			line.err = io.EOF
		}
		select {
		case lines <- line:
		case <-ctx.Done():
			return
		}
	}
}

func (im importer) parse(line []byte) (*rocketmq.Message, error) {
	m, err := parseMessage(line)
	if err != nil {
		return nil, err
	}
	if m.Topic = im.topic; !im.keepIDs {
		m.ID = ""
	}
	return m, im.config.ValidateMessage(m)
}

// printedFields are the names in a [jsonMessage].
var printedFields = func() (names []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[jsonMessage]()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, strings.ToLower(name))
	}
	return names
}()

// parseMessage takes what a sender chooses from a [jsonMessage], and ignores what the brokers added.
func parseMessage(line []byte) (*rocketmq.Message, error) {
	if !utf8.Valid(line) {
		return nil, errors.New("it is not UTF-8; a binary body belongs in bodyBase64")
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(line, &fields); err != nil {
		reason := "it is not a JSON object"
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			reason = fmt.Sprintf("%v, at byte %d", syntax, syntax.Offset)
		}
		return nil, fmt.Errorf("%s; each line must be one whole message, as --json and jq -c print them", reason)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(printedFields, strings.ToLower(name)) { // a misspelt one would be lost silently
			return nil, fmt.Errorf("a message has no field %.80q", name)
		}
	}
	var j struct {
		ID, Tag, ShardingKey, Body, BodyBase64, BodyError string
		Keys                                              []string
		Properties                                        map[string]string
		Flag                                              int32
		Priority                                          *int
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(line, &j)); ok {
		return nil, fmt.Errorf("%s has a JSON %.80s where a %v belongs", mismatch.Field, mismatch.Value, mismatch.Type)
	}
	m := &rocketmq.Message{ID: j.ID, Body: []byte(j.Body), Tag: j.Tag, Keys: j.Keys, ShardingKey: j.ShardingKey, Properties: j.Properties, Flag: j.Flag, Priority: j.Priority}
	switch {
	case j.BodyError != "":
		return nil, fmt.Errorf("its body could not be read when it was printed: %.200s", j.BodyError)
	case j.Body != "" && j.BodyBase64 != "":
		return nil, errors.New("it has both body and bodyBase64")
	case j.BodyBase64 != "":
		var err error
		if m.Body, err = base64.StdEncoding.DecodeString(j.BodyBase64); err != nil {
			return nil, fmt.Errorf("bodyBase64: %w", err)
		}
	}
	return m, nil
}

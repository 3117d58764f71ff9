package history

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

const logHeader = `{"history":1}` + "\n"

// Writer logs events as lines of JSON. Each is one Write, so a file keeps all
// that its process had logged when it was killed. Calls must not overlap.
type Writer struct{ lines *json.Encoder }

// NewWriter starts a log.
func NewWriter(w io.Writer) (*Writer, error) {
	_, err := io.WriteString(w, logHeader)
	return &Writer{json.NewEncoder(w)}, err
}

// Write logs one event.
func (w *Writer) Write(e Event) error { return w.lines.Encode(e) }

// Read merges logs by time, which must come from one clock. It leaves out a
// last line that a kill has cut short.
func Read(logs ...io.Reader) ([]Event, error) {
	var events []Event
	for i, log := range logs {
		lines := bufio.NewReader(log)
		for number := 1; ; number++ {
			line, err := lines.ReadBytes('\n')
			if errors.Is(err, io.EOF) {
				break
			}
			if err == nil && number > 1 {
				events = append(events, Event{})
				err = json.Unmarshal(line, &events[len(events)-1])
			} else if err == nil && string(line) != logHeader {
				err = errors.New("this is not a history of version 1")
			}
			if err != nil {
				return nil, fmt.Errorf("log %d, line %d: %w", i+1, number, err)
			}
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.At.Compare(b.At) })
	return events, nil
}

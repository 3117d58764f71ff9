package history

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

// FuzzRead holds that a log which is read gives one event for each whole line,
// and the same events once they are written again.
func FuzzRead(f *testing.F) {
	f.Add(`{"at":"2000-01-01T00:00:01Z","kind":"acked","msg":"m","queue":{"topic":"t","broker":"b","id":1},"offset":7}` + "\n" +
		`{"at":"2000-01-01T08:00:00+08:00","kind":"fault","note":"x"}` + "\n" + `{"at":"2000-01`)
	f.Fuzz(func(t *testing.T, lines string) {
		events, err := Read(strings.NewReader(logHeader + lines))
		if err != nil {
			return
		}
		if want := strings.Count(lines, "\n"); len(events) != want {
			t.Fatalf("%d events from %d lines", len(events), want)
		}
		var log bytes.Buffer
		w, _ := NewWriter(&log)
		for _, e := range events {
			e.At, e.Due = e.At.UTC(), e.Due.UTC()
			if w.Write(e) != nil {
				return // a year that JSON cannot hold
			}
		}
		again, err := Read(&log)
		if err != nil || !slices.EqualFunc(events, again, func(a, b Event) bool {
			a.At, a.Due, b.At, b.Due = a.At.UTC(), a.Due.UTC(), b.At.UTC(), b.Due.UTC()
			return a == b
		}) {
			t.Fatalf("%v came back as %v, %v", events, again, err)
		}
	})
}

package human_test

import (
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

func TestMomentsAreReadAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2026, 2, 1, 8, 0, 0, 0, time.FixedZone("", 8*3600))
	yesterday := now.AddDate(0, 0, -1)
	for want, forms := range map[time.Time][]string{
		{}:              {"", " "},
		now:             {"now", "0s"},
		admin.Beginning: {" First "},
		admin.End:       {"LAST"},
		yesterday: {
			"1d", "24h", "-24h", "24 H ago", "2026-01-31 08:00", " 2026-01-31  08:00:00\r\n", "2026-01-31t08:00", "2026-01-31 08:00:00.000",
			"2026-01-31T00:00:00Z", "2026-01-31 01:00:00+01:00", "2026-01-31#08:00:00:000", "1769817600000",
		},
	} {
		for _, typed := range forms {
			if got, err := human.ParseMoment(typed, now); err != nil || !got.Equal(want) {
				t.Errorf("%q is %v (%v), want %v", typed, got, err, want)
			}
		}
	}
	for _, ambiguous := range []string{"0", "5", "1769817600", "20260131080000", "01/02/2026", "+1h", "ago", "2026-13-01"} {
		if got, err := human.ParseMoment(ambiguous, now); err == nil {
			t.Errorf("%q was taken for %v", ambiguous, got)
		}
	}
}

func TestTextCannotSteerATerminal(t *testing.T) {
	if got, want := human.Line("a\x1b[2J\n\t\u009b\u202e\xff 已付 \"é\""), `a\x1b[2J\n\t\u009b\u202e\xff 已付 "é"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := human.Text("a\r\n\tb\rc"), "a\n\tb\\rc"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := human.Preview([]byte("已付款"), 2); got != "已付…" {
		t.Errorf("got %q", got)
	}
}

func TestAnUnknownTimeIsNot1970(t *testing.T) {
	if got := human.Time(time.Time{}) + " " + human.PreciseTime(time.UnixMilli(0)); got != "unknown unknown" {
		t.Errorf("got %q", got)
	}
}

func FuzzTypedText(f *testing.F) {
	for _, seed := range []string{"2026-01-31#08:00:00:000", "-2d ago", "\x1b\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = human.ParseMoment(text, time.Now())
		if line := human.Line(text); !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) {
			t.Errorf("%q became %q", text, line)
		}
	})
}

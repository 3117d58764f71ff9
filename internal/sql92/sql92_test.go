package sql92_test

import (
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go/internal/sql92"
)

func property(name string) string {
	return map[string]string{"n": "5", "big": "5000000000", "price": "5.5", "name": "O'Hara", "vip": "TRUE", "城": "x", "TAGS": "已支付"}[name]
}

var verdicts = map[string]bool{
	"n = 5": true, "n <> 5": false, "n = '5'": true, "n > 4 and n <= 5": true, "5 >= n": true, "n > -1": true, "n < +6L": true,
	"n BETWEEN 1 AND 5": true, "n NOT BETWEEN 1 AND 5": false, "price > n": true, "n < .6e1": true,
	"name = 'O''Hara'": true, "TAGS IN ('a', '已支付')": true, "TAGS NOT IN ('a')": true, "vip = true": true,
	"name CONTAINS 'Ha'": true, "name NOT STARTSWITH 'O'": false, "name endswith 'ra'": true,
	"n = 1 OR n = 2 AND n = 3 OR n = 5": true, "(n = 5 OR n = 2) AND n = 3": false, "NOT (n = 1)": true,
	"n /* why */ = -- because\n 5": true,

	// A missing property is unknown, and so is its negation.
	"gone IS NULL": true, "n IS NOT NULL": true, "gone = 1": false, "gone <> 1": false, "gone NOT IN ('a')": false,
	"gone > 1 OR n = 5": true, "NOT (gone > 1 AND n = 1)": true, "NOT (gone > 1 OR n = 1)": false,

	// A property takes the literal's type, and a failure to do so fails the whole filter.
	"price > 5.0": true, "price > 5": false, "price > 5 OR n = 5": false, "n = 5 OR price > 5": true,
	"big > 5": false, "big > 4000000000": true,

	// What follows a complete expression is dropped.
	"name LIKE 'O%'": false, "n = 5 nonsense": true, "vip": false,
}

func TestFiltersMatchAsOnABroker(t *testing.T) {
	for source, want := range verdicts {
		filter, err := sql92.Parse(source, sql92.V5)
		if err != nil {
			t.Errorf("%s: %v", source, err)
		} else if got := filter.Matches(property); got != want {
			t.Errorf("%s: got %v, want %v", source, got, want)
		}
	}
}

func TestVersion4TakesContainsForTrailingText(t *testing.T) {
	filter, err := sql92.Parse("name CONTAINS 'Ha'", sql92.V4)
	if err != nil || filter.Matches(property) {
		t.Fatalf("want a filter that matches nothing; error %v", err)
	}
}

func TestBadFiltersAreRefusedWithTheirCause(t *testing.T) {
	for source, want := range map[string]string{
		"": "want a value at the end", "n >": "want a value", "n != 5": "cannot read", "(n = 5": "want )", "name = 'x": "cannot read",
		"n > 'a'": "numbers only", "n = NULL": "IS NULL", "5": "condition", "NOT n = 5 AND 3": "condition", "城 = 'x'": "cannot read",
		"n BETWEEN 5 AND 1": "wrong order", "n IN (1)": "single quotes", "5 IN ('a')": "property", "n NOT 5": "BETWEEN or IN",
		"n = 99999999999999999999":       "out of range",
		strings.Repeat("(", 1000):        "nested",
		strings.Repeat("n=1 OR ", 1<<20): "limit",
	} {
		if _, err := sql92.Parse(source, sql92.V5); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want an error about %q", source, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for source := range verdicts {
		f.Add(source, "5")
	}
	f.Fuzz(func(t *testing.T, source, value string) {
		filter, err := sql92.Parse(source, sql92.V5)
		if err != nil {
			return
		}
		get := func(string) string { return value }
		matches := filter.Matches(get)
		// The parser takes a prefix of the source, so only a balanced one can be negated from outside.
		if negated, err := sql92.Parse("NOT ("+source+"\n)", sql92.V5); err == nil && !strings.ContainsAny(source, ")-") && matches && negated.Matches(get) {
			t.Fatalf("%q and its negation both match %q", source, value)
		}
	})
}

package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

const pageSize = 50

// table is one page of a list of topics or groups.
type table[T any] struct {
	Rows               []T
	First, Last, Total int    // places among those that pass the filter, from 1
	Previous, Next     string // links, if there are such pages
}

// catalog is what a table can list.
type catalog[T any] struct {
	names    []string // sorted
	describe func(names ...string) ([]T, error)
	figures  map[string]func(T) float64 // the columns to sort by, other than the name

	// ranks has a figure for every name, if the chosen column's can be had without describing them all.
	ranks map[string]int64
}

// table filters, sorts and pages as the form asks. It describes only the rows that it shows, unless it needs all to sort them.
func (c catalog[T]) table(f form) (t table[T], err error) {
	names := matching(c.names, f.Get("q"))
	figure, reversed := c.figures[f.Get("sort")], f.Count("reverse") > 0
	highestFirst := func(x, y float64) int {
		if reversed {
			return cmp.Compare(x, y)
		}
		return cmp.Compare(y, x)
	}
	if c.ranks != nil {
		slices.SortStableFunc(names, func(x, y string) int { return highestFirst(float64(c.ranks[x]), float64(c.ranks[y])) })
	} else if figure == nil && reversed {
		slices.Reverse(names)
	}

	pages := max((len(names)+pageSize-1)/pageSize, 1)
	number := min(max(f.Count("page"), 1), pages)
	from, to := (number-1)*pageSize, min(number*pageSize, len(names))
	t = table[T]{First: from + 1, Last: to, Total: len(names)}
	if number > 1 {
		t.Previous = f.With("page", strconv.Itoa(number-1))
	}
	if number < pages {
		t.Next = f.With("page", strconv.Itoa(number+1))
	}

	needsAll := figure != nil && c.ranks == nil
	if !needsAll {
		names = names[from:to]
	}
	t.Rows, err = c.describe(names...)
	if figure != nil {
		slices.SortStableFunc(t.Rows, func(x, y T) int { return highestFirst(figure(x), figure(y)) })
	}
	if needsAll { // some may have been deleted since they were named
		t.Rows = t.Rows[min(from, len(t.Rows)):min(to, len(t.Rows))]
	}
	return t, err
}

// matching returns the names that contain each word of the filter, in any letter case.
func matching(names []string, filter string) []string {
	words := strings.Fields(strings.ToLower(filter))
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		name = strings.ToLower(name)
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(name, word) })
	})
}

// column is a heading that sorts its table.
type column struct {
	Label, Link string
	Order       string // as aria-sort has it; empty unless the table is sorted by this column
}

// Column returns the heading for a figure, or for the names if figure is empty. A second click reverses the order.
func (f form) Column(figure, label string) column {
	c := column{Label: label, Link: f.With("sort", figure, "reverse", "", "page", "")}
	if f.Get("sort") != figure {
		return c
	}
	reversed := f.Count("reverse") > 0
	if !reversed {
		c.Link = f.With("reverse", "1", "page", "")
	}
	if c.Order = "descending"; (figure == "") != reversed {
		c.Order = "ascending"
	}
	return c
}

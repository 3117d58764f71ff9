package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"text/tabwriter"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

// printf writes a result. The caller escapes what came from outside.
func (a *app) printf(format string, args ...any) {
	_, err := fmt.Fprintf(a.out, format, args...)
	a.writeErr = cmp.Or(a.writeErr, err)
}

// notef writes a line that is not a result.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.log, human.Line(fmt.Sprintf(format, args...)))
}

// show prints the result that came with err, as JSON or by tables, and returns err.
func show[T any](a *app, result T, err error, tables func()) error {
	if usable(err) && a.json {
		printJSON(a, result)
	} else if usable(err) {
		tables()
	}
	return err
}

// printJSON writes one line.
func printJSON[T any](a *app, value T) {
	emptyNilSlices(reflect.ValueOf(&value).Elem())
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	a.writeErr = cmp.Or(a.writeErr, encoder.Encode(value))
	a.printf("%s", human.JSON(line.String()))
}

// emptyNilSlices makes an empty list [] and not null, on which a script's loop would fail.
func emptyNilSlices(v reflect.Value) {
	switch {
	case !v.CanSet():
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			emptyNilSlices(v.Field(i))
		}
	case v.Kind() == reflect.Slice && v.IsNil():
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		for i := range v.Len() {
			emptyNilSlices(v.Index(i))
		}
	}
}

// table aligns rows, and escapes every cell.
type table struct {
	strings.Builder
	columns *tabwriter.Writer
}

func newTable(headings ...any) *table {
	t := &table{}
	t.columns = tabwriter.NewWriter(&t.Builder, 0, 0, 2, ' ', 0)
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

func (t *table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cmp.Or(human.Line(fmt.Sprint(cell)), "-")
	}
	fmt.Fprintln(t.columns, strings.Join(texts, "\t"))
}

func (t *table) text() string {
	_ = t.columns.Flush() // into memory
	return t.String()
}

// print writes tables with a blank line between them.
func (a *app) print(tables ...*table) {
	for i, t := range tables {
		a.printf("%s%s", strings.Repeat("\n", min(i, 1)), t.text())
	}
}

func list[T any](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return strings.Join(texts, ", ")
}

// outcome is an admin.Result in JSON.
type outcome struct {
	Node    string `json:"node"`
	Addr    string `json:"addr"`
	Existed bool   `json:"existed,omitempty"`
	Note    string `json:"note,omitempty"`
	Error   string `json:"error,omitempty"`
}

func describeResults(results []admin.Result) (outcomes []outcome, t *table) {
	t = newTable("NODE", "ADDRESS", "RESULT")
	for _, r := range results {
		o := outcome{Node: r.Node, Addr: r.Addr, Existed: r.Existed, Note: r.Note}
		if r.Err != nil {
			o.Error = human.Error(r.Err)
		}
		outcomes = append(outcomes, o)
		t.row(o.Node, o.Addr, cmp.Or(o.Error, strings.TrimSuffix("ok: "+o.Note, ": ")))
	}
	return outcomes, t
}

// showResults prints what each node made of a change, also when they all failed.
func (a *app) showResults(results []admin.Result, err error) error {
	if outcomes, t := describeResults(results); len(results) > 0 {
		_ = show(a, outcomes, nil, func() { a.print(t) })
	}
	return err
}

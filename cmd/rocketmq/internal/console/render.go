package console

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

// page is a template and the fields of its forms. The template's "form" is drawn
// whatever happens, so that an error keeps what was typed; its "content" needs data.
type page struct {
	template *template.Template
	fields   []field
}

func newPage(name string, fields ...field) page {
	t := template.New("layout.html").Funcs(functions).Funcs(timeFunctions(time.Local))
	return page{template.Must(t.ParseFS(files, "pages/layout.html", "pages/parts.html", "pages/"+name+".html")), fields}
}

// show draws what load returns. There may be data beside an error, as with a partial result.
func (p page) show(load func(context.Context, form) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := p.view(r, r.URL.Query())
		v.Data, v.Err = load(r.Context(), v.Form)
		p.render(w, v)
	})
}

// submit makes a change and sends the browser on, so that a reload does not repeat it.
func (p page) submit(change func(context.Context, form) (next string, err error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := r.ParseForm(); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		// At a second click the browser drops its first request, which must not stop a change halfway.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), pageTimeout)
		defer cancel()
		v := p.view(r, r.PostForm)
		var next string
		if next, v.Err = change(ctx, v.Form); v.Err != nil {
			p.render(w, v)
			return
		}
		http.Redirect(w, r, next, http.StatusSeeOther)
	})
}

func (p page) view(r *http.Request, values url.Values) view {
	zone, told := zoneOf(r)
	section, _, _ := strings.Cut(r.URL.Path[1:], "/")
	return view{Section: section, KnowsZone: told, Form: form{values, time.Now().In(zone)}, fields: p.fields}
}

func (p page) render(w http.ResponseWriter, v view) {
	var html bytes.Buffer
	if err := template.Must(p.template.Clone()).Funcs(timeFunctions(v.Form.now.Location())).Execute(&html, v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(v.status())
	_, _ = html.WriteTo(w) // the browser has gone
}

// view is what a template gets.
type view struct {
	Section   string
	KnowsZone bool
	Form      form
	Data      any
	Err       error

	fields []field
}

// input is a field as it is drawn.
type input struct {
	field
	Value   string
	Invalid bool
}

// Input returns the page's field of that name.
func (v view) Input(name string) input {
	f := v.fields[slices.IndexFunc(v.fields, func(f field) bool { return f.Name == name })]
	invalid, ok := errors.AsType[*rocketmq.InvalidError](v.Err)
	return input{f, v.Form.values.Get(name), ok && invalid.Field == f.adminName}
}

// Problem is the error, under the label of the field that it is about.
func (v view) Problem() string {
	if invalid, ok := errors.AsType[*rocketmq.InvalidError](v.Err); ok {
		for _, f := range v.fields {
			if f.adminName == invalid.Field {
				return f.Label + ": " + human.Line(invalid.Reason)
			}
		}
	}
	return human.Error(v.Err)
}

// Partial says that Data lacks some broker's part, so the page must not claim that there is none of a thing, or give a sum as exact.
func (v view) Partial() bool { return v.Err != nil }

func (v view) status() int {
	is := func(target error) bool { return errors.Is(v.Err, target) }
	switch {
	case v.Err == nil || v.Data != nil && usable(v.Err):
		return http.StatusOK
	case is(rocketmq.ErrInvalid):
		return http.StatusBadRequest
	case is(rocketmq.ErrTopicNotFound) || is(rocketmq.ErrGroupNotFound) || is(admin.ErrMessageNotFound):
		return http.StatusNotFound
	case is(admin.ErrPlanOutdated):
		return http.StatusConflict
	default:
		return http.StatusBadGateway
	}
}

func usable(err error) bool { return err == nil || errors.Is(err, admin.ErrPartial) }

// result is what a page's loader returns for an admin call.
func result(data any, err error) (any, error) {
	if !usable(err) {
		return nil, err
	}
	return data, err
}

// worse returns what a page has to show of two calls' errors. A broker that fails one call
// fails the next too, so the first error will do, unless it is only about what a listing leaves out.
func worse(first, second error) error {
	switch {
	case first == nil || usable(first) && !usable(second):
		return second
	case errors.Is(first, admin.ErrIncomplete) && second != nil:
		return fmt.Errorf("%w; %w", first, second)
	default:
		return first
	}
}

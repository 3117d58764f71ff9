package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

// namesShown is how many topics, and how many groups, a search lists by name.
const namesShown = 10

type messagePages struct{ admin *admin.Admin }

// listing is one page of messages.
type listing struct {
	Rows           []*admin.Message
	NewestFirst    bool
	Partial        bool   // some may be missing
	Earlier, Later string // links, if there are messages on that side
}

// browse lists from the form's time on or, without one, the newest.
func browse(f form, read func(admin.PageQuery) (admin.Page, error)) (*listing, error) {
	span, err := f.span()
	if err != nil {
		return nil, err
	}
	page, err := read(admin.PageQuery{From: span.From, To: span.To, Cursor: f.Get("cursor"), Size: pageSize})
	if !usable(err) {
		return nil, err
	}
	l := &listing{Rows: page.Messages, NewestFirst: span.From.IsZero(), Partial: err != nil}
	if l.NewestFirst {
		slices.Reverse(l.Rows)
	}
	if page.HasEarlier {
		l.Earlier = f.turn(span, "cursor", page.Earlier)
	}
	if page.HasLater {
		l.Later = f.turn(span, "cursor", page.Later)
	}
	return l, err
}

// turn is a link to another page of the same messages.
func (f form) turn(span admin.Span, name, place string) string {
	return link("", "group", f.Get("group"), "topic", f.Get("topic"), "q", f.Get("q"), "from", f.pinned(span.From), "to", f.pinned(span.To), name, place)
}

// names is the topics or groups whose names match a search.
type names struct {
	Shown []string
	Total int
}

func namesMatching(all []string, search string) names {
	found := matching(all, search)
	// A name that is the whole search comes first, since many others may contain it.
	if i := slices.IndexFunc(found, func(name string) bool { return strings.EqualFold(name, search) }); i > 0 {
		found = slices.Concat(found[i:i+1], found[:i], found[i+1:])
	}
	return names{found[:min(len(found), namesShown)], len(found)}
}

func (p messagePages) list(ctx context.Context, f form) (any, error) {
	var data struct {
		AllTopics      []string
		Topics, Groups names
		Listing        *listing
	}
	var err, groupsErr error
	if data.AllTopics, err = p.admin.ApplicationTopicNames(ctx); !usable(err) {
		return nil, err
	}
	search, topic := f.Get("q"), f.Get("topic")
	if search != "" && topic == "" {
		var groups []string
		groups, groupsErr = p.admin.GroupNames(ctx)
		data.Topics, data.Groups = namesMatching(data.AllTopics, search), namesMatching(groups, search)
	}
	if search != "" {
		data.Listing, err = p.search(ctx, f)
	} else if topic != "" {
		data.Listing, err = browse(f, func(q admin.PageQuery) (admin.Page, error) { return p.admin.BrowsePage(ctx, topic, q) })
	}
	if data.Listing != nil {
		err = worse(err, p.admin.CheckResent(ctx, data.Listing.Rows...))
	}
	return data, worse(err, groupsErr)
}

// search takes the query for a key and for an id. It can be both: a trace has the ids of its messages as keys.
func (p messagePages) search(ctx context.Context, f form) (*listing, error) {
	span, err := f.span()
	if err != nil {
		return nil, err
	}
	found, err := p.admin.FindByKey(ctx, f.Get("topic"), f.Get("q"))
	if !usable(err) {
		return nil, err
	}
	byID, idErr := p.admin.FindByID(ctx, f.Get("topic"), f.Get("q"))
	if err == nil && !errors.Is(idErr, admin.ErrMessageNotFound) {
		err = idErr
	}
	found = slices.DeleteFunc(append(found, byID...), func(m *admin.Message) bool {
		return m.StoreTime.Before(span.From) || !span.To.IsZero() && !m.StoreTime.Before(span.To)
	})
	slices.SortFunc(found, func(x, y *admin.Message) int { return cmp.Compare(place(x), place(y)) })
	found = slices.CompactFunc(found, func(x, y *admin.Message) bool { return place(x) == place(y) })

	at := func(name string) int {
		i, _ := slices.BinarySearchFunc(found, f.Get(name), func(m *admin.Message, wanted string) int { return cmp.Compare(place(m), wanted) })
		return i
	}
	start := at("start")
	end := min(start+pageSize, len(found))
	if f.Get("end") != "" {
		end = at("end")
		start = max(end-pageSize, 0)
	}
	l := &listing{Rows: found[start:end], Partial: err != nil}
	if start > 0 && start < len(found) {
		l.Earlier = f.turn(span, "end", place(found[start]))
	}
	if end < len(found) {
		l.Later = f.turn(span, "start", place(found[end]))
	}
	return l, err
}

// place is a text by which copies sort in the order of their arrival. No two have the same.
func place(m *admin.Message) string {
	return fmt.Sprintf("%013d-%s-%019d", m.StoreTime.UnixMilli(), m.OffsetMsgID, m.QueueOffset)
}

// findCopy returns the newest copy with the form's id. The messages of one batch may share an id, and then the form has the offset too.
func findCopy(ctx context.Context, client *admin.Admin, topic string, f form) (*admin.Message, error) {
	copies, err := client.FindByID(ctx, topic, f.Get("id"))
	if len(copies) == 0 {
		return nil, err
	}
	m := copies[len(copies)-1]
	if i := slices.IndexFunc(copies, func(m *admin.Message) bool { return fmt.Sprint(m.QueueOffset) == f.Get("offset") }); i >= 0 {
		m = copies[i]
	}
	return m, worse(err, client.CheckResent(ctx, m))
}

func (p messagePages) one(ctx context.Context, f form) (any, error) {
	m, err := findCopy(ctx, p.admin, f.Get("topic"), f)
	if m == nil {
		return nil, err
	}
	standings, untracked := p.admin.Track(ctx, m)
	return struct {
		*admin.Message
		Standings []admin.Standing
		Untracked error
	}{m, standings, untracked}, err
}

func (p messagePages) timelines(ctx context.Context, f form) (any, error) {
	if f.Get("q") == "" {
		return nil, nil //nolint:nilnil // the page is then its form alone
	}
	return result(p.admin.Timelines(ctx, f.Get("topic"), f.Get("q")))
}

package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// MaxPageSize is the limit of [PageQuery.Size].
const MaxPageSize = 1000

const (
	defaultPageSize = 50
	maxPageBytes    = 64 << 20
)

// PageQuery asks for a page of messages. The zero value asks for the newest.
type PageQuery struct {
	// From (inclusive) and To (exclusive) select messages by the time at which they
	// were stored. With From the first page has the oldest of those, and without it the newest.
	// With [End] as From it is empty, and its Later finds what arrives afterwards.
	From, To time.Time

	// Cursor is the Earlier or Later of another page. It carries that page's From and To, so the fields above are ignored.
	Cursor string

	// Size is the most messages that the page has. It ends sooner once their bodies add up to 64 MiB.
	// Default: 50.
	Size int
}

// Page is some of a topic's messages, with cursors for those on either side. A cursor is URL-safe text
// that holds an offset for each queue, so that paging neither loses nor repeats a message while others arrive.
type Page struct {
	Messages []*Message // oldest first

	// Earlier and Later are set even if nothing is there yet. Later also finds what arrives afterwards.
	Earlier, Later string

	// HasEarlier and HasLater say whether there were messages on that side when the page was read.
	HasEarlier, HasLater bool
}

// BrowsePage returns one page of a topic's messages. With [ErrPartial] its cursors
// are good too: the messages of a broker that failed come on a further page, once it answers.
func (a *messageAdmin) BrowsePage(ctx context.Context, topic string, query PageQuery) (Page, error) {
	defer a.running()()
	if query.Size < 0 || query.Size > MaxPageSize {
		return Page{}, invalid.Fieldf("Size", "%d is not between 1 and %d", query.Size, MaxPageSize)
	}
	size, wireTopic := cmp.Or(query.Size, defaultPageSize), a.namespace.Wrap(topic)
	start, err := query.start(wireTopic)
	if err != nil {
		return Page{}, err
	}
	var r round
	queues, err := a.openSpan(ctx, &r, topic, start.span(), start.place)
	if err != nil {
		return Page{}, err
	}
	start = start.movedTo(queues)
	hasBehind := slices.ContainsFunc(queues, func(q *queueReader) bool {
		return start.backward && q.position < q.end || !start.backward && q.position > q.first
	})

	var page Page
	messages := merge(ctx, &r, queues, start.backward, size)
	for bytes := 0; messages.more(ctx) && len(page.Messages) < size && bytes < maxPageBytes; {
		q, record := messages.take()
		m := a.decode(record, q.extent.Queue.Broker)
		page.Messages, bytes = append(page.Messages, m), bytes+len(m.Body)
	}
	earlier, later := start, start.movedTo(queues)
	page.HasEarlier, page.HasLater = hasBehind, messages.more(ctx)
	if start.backward {
		slices.Reverse(page.Messages)
		earlier, later, page.HasEarlier, page.HasLater = later, earlier, page.HasLater, page.HasEarlier
	}
	earlier.backward, later.backward = true, false
	if count := len(page.Messages); count > 0 {
		earlier.reached, later.reached = page.Messages[0].StoreTime.UnixMilli(), page.Messages[count-1].StoreTime.UnixMilli()+1
	}
	if start.began == End.UnixMilli() { // from now on, the end is where this page found it
		earlier.began, later.began = later.reached, later.reached
	}
	page.Earlier, page.Later = earlier.encode(wireTopic), later.encode(wireTopic)
	return page, r.err()
}

// DeadLetterPage is [Admin.BrowsePage] for a group's dead letters, with their Resent.
// Until the group has had one, the page is empty and has no cursors.
func (a *deadLetterAdmin) DeadLetterPage(ctx context.Context, group string, query PageQuery) (Page, error) {
	page, err := a.messages.BrowsePage(ctx, DeadLetterTopic(group), query)
	var checks round
	a.checkResent(ctx, &checks, page.Messages)
	return page, a.listingError(ctx, group, err, &checks)
}

// start returns the cursor from which to read the page.
func (q PageQuery) start(wireTopic string) (cursor, error) {
	if text := strings.TrimSpace(q.Cursor); text != "" {
		return parseCursor(text, wireTopic)
	}
	millis := func(t time.Time) int64 { return min(max(t.UnixMilli(), 0), End.UnixMilli()) }
	c := cursor{backward: q.From.IsZero(), from: millis(q.From), to: End.UnixMilli()}
	if !q.To.IsZero() {
		c.to = millis(q.To)
	}
	c.began, c.reached = c.from, c.from
	switch {
	case c.backward:
		c.began = End.UnixMilli()
	case c.from == End.UnixMilli(): // a place to begin at, as no message is stored after it
		c.from, c.reached = 0, millis(time.Now())
	}
	return c, nil
}

func (c cursor) span() Span { return Span{From: time.UnixMilli(c.from), To: time.UnixMilli(c.to)} }

// place confines q to the cursor's span, and sets its position.
func (c cursor) place(ctx context.Context, q *queueReader) (err error) {
	if err := q.narrow(ctx, c.span()); err != nil {
		return err
	}
	offset, known := c.offsets[keyOf(q.extent.Queue)]
	switch {
	case !known && c.began == c.from:
		offset = q.first
	case !known:
		offset, err = offsetIn(ctx, q.session, q.extent, time.UnixMilli(c.began))
	case q.hasLost(offset):
		offset, err = offsetIn(ctx, q.session, q.extent, time.UnixMilli(c.reached))
	case offset > q.extent.MaxOffset: // a slave that is behind: reading it backward would pass over what it lacks
		q.first, q.end = offset, offset
	}
	q.seek(offset)
	return err
}

// movedTo returns c with the positions of the given queues. It keeps those of the others.
func (c cursor) movedTo(queues []*queueReader) cursor {
	offsets := map[queueKey]int64{}
	maps.Copy(offsets, c.offsets)
	for _, q := range queues {
		offsets[keyOf(q.extent.Queue)] = q.position
	}
	c.offsets = offsets
	return c
}

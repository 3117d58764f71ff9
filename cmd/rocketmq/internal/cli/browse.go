package cli

import (
	"context"
	"iter"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

// messageSource is a topic's messages or a group's dead letters, by the name of either.
type messageSource struct {
	all  func(client *admin.Admin, ctx context.Context, name string, span admin.Span) iter.Seq2[*admin.Message, error]
	page func(client *admin.Admin, ctx context.Context, name string, query admin.PageQuery) (admin.Page, error)
}

// browsing is one run of "message browse" or "dlq list".
type browsing struct {
	*app
	source messageSource
	extra  []column

	span   admin.Span
	limit  int
	cursor string

	client *admin.Admin
	name   string
	table  *table
	read   *atomic.Int64
	notes  []string // on what else there is, for after the table
}

func (a messageCommands) browseCommand(use, short string, source messageSource, extra ...column) *cobra.Command {
	b := browsing{app: a.app, source: source, extra: extra}
	c := a.adminCommand(use, short, func(ctx context.Context, client *admin.Admin, args []string) error {
		b.client, b.name, b.cursor = client, args[0], strings.TrimSpace(b.cursor)
		return b.run(ctx)
	})
	spanFlags(c, &b.span)
	c.Flags().IntVarP(&b.limit, "limit", "l", 20, "how many: the first after --from, or else the newest; 0 for all")
	c.Flags().StringVar(&b.cursor, "cursor", "", "go on from a page, with the `text` that was printed after it")
	return c
}

const emptySpan = "--from must be earlier than --to"

func spanFlags(c *cobra.Command, span *admin.Span) {
	c.Flags().Var(moment{&span.From}, "from", "stored at or after: "+human.MomentForms)
	c.Flags().Var(moment{&span.To}, "to", "stored before")
}

func (b *browsing) run(ctx context.Context) error {
	onePage := b.limit > 0 && b.limit <= admin.MaxPageSize
	list := b.listAll
	switch {
	case b.limit < 0:
		return usagef("--limit is negative")
	case human.IsEmptySpan(b.span):
		return usagef(emptySpan)
	case b.cursor != "" && b.span != (admin.Span{}):
		return usagef("--cursor keeps the --from and --to of its first page, so leave those out")
	case b.cursor != "" && !onePage:
		return usagef("with --cursor, --limit must be from 1 to %d", admin.MaxPageSize)
	case onePage || b.limit > 0 && !b.span.From.IsZero():
		list = b.listPages
	}
	read, stop := b.progress("reading")
	b.read, b.table = read, newMessageTable(b.extra...)
	err := list(ctx)
	if stop(); !b.json && (err == nil || read.Load() > 0) {
		b.print(b.table)
	}
	for _, note := range b.notes {
		b.notef("%s", note)
	}
	return err
}

func (b *browsing) add(m *admin.Message) {
	b.read.Add(1)
	listMessage(b.app, b.table, m, b.extra...)
}

// listAll reads to the end of the span, so it holds no more than a few messages at a time.
func (b *browsing) listAll(ctx context.Context) error {
	b.span.Newest = b.limit
	for m, err := range b.source.all(b.client, ctx, b.name, b.span) {
		if err != nil || b.writeErr != nil {
			return err
		}
		b.add(m)
	}
	if b.limit > 0 && b.read.Load() == int64(b.limit) {
		b.notes = append(b.notes, "These are the newest, and there may be more; raise --limit, or set it to 0 for all.")
	}
	return nil
}

// listPages reads one page, or from --from on as many as the limit needs.
func (b *browsing) listPages(ctx context.Context) error {
	query := admin.PageQuery{From: b.span.From, To: b.span.To, Cursor: b.cursor}
	for {
		query.Size = min(b.limit-int(b.read.Load()), admin.MaxPageSize)
		page, err := b.source.page(b.client, ctx, b.name, query)
		for _, m := range page.Messages {
			b.add(m)
		}
		if err == nil && b.writeErr == nil && !b.span.From.IsZero() && page.HasLater && b.read.Load() < int64(b.limit) {
			query.Cursor = page.Later
			continue
		}
		if page.HasEarlier && b.span.From.IsZero() {
			b.notes = append(b.notes, "There are earlier ones; raise --limit, or go on with --cursor="+page.Earlier)
		}
		if page.HasLater {
			b.notes = append(b.notes, "There are later ones; raise --limit, or go on with --cursor="+page.Later)
		}
		return err
	}
}

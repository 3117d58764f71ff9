package console

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

const (
	pageSize      = 50
	previewLength = 80
	topicsAtOnce  = 32
)

// listing is one page of messages.
type listing struct {
	Rows   []messageRow
	Newest bool   // they are the last of the span, newest first
	Next   string // the query for the page that follows, if there is one
}

// Full reports whether there may be more than the page holds.
func (l *listing) Full() bool { return len(l.Rows) == pageSize }

type messageRow struct {
	*admin.Message
	Preview string
}

// list takes a page from messages that come oldest first.
func list(messages iter.Seq2[*admin.Message, error], f form, path string) (*listing, error) {
	l, skip := &listing{}, f.Count("skip")
	for m, err := range messages {
		switch {
		case err != nil:
			return l, err
		case skip > 0:
			skip--
		case len(l.Rows) == pageSize:
			next := maps.Clone(f.values)
			next.Set("skip", strconv.Itoa(f.Count("skip")+pageSize))
			l.Next = path + "?" + next.Encode()
			return l, nil
		default:
			l.Rows = append(l.Rows, messageRow{m, human.Preview(m.Body, previewLength)})
			m.Body = nil
		}
	}
	return l, nil
}

// browse lists from the form's time on or, without one, the newest.
func browse(f form, path string, messages func(admin.Span) iter.Seq2[*admin.Message, error]) (*listing, error) {
	from, badFrom := f.moment("from")
	to, badTo := f.moment("to")
	if err := cmp.Or(badFrom, badTo); err != nil {
		return nil, err
	}
	span := admin.Span{From: from, To: to}
	if from.IsZero() {
		span.Newest = pageSize
	}
	l, err := list(messages(span), f, path)
	if l.Newest = from.IsZero(); l.Newest {
		slices.Reverse(l.Rows)
	}
	return l, err
}

func (c *Console) messages(ctx context.Context, f form) (any, error) {
	var data struct {
		Topics  []string
		Listing *listing
	}
	var err error
	if data.Topics, err = c.admin.TopicNames(ctx); err != nil {
		return nil, err
	}
	if topic := f.Get("topic"); f.Get("q") != "" {
		data.Listing, err = c.search(ctx, f)
	} else if topic != "" {
		data.Listing, err = browse(f, "/messages", func(span admin.Span) iter.Seq2[*admin.Message, error] { return c.admin.Browse(ctx, topic, span) })
	}
	if !usable(err) {
		data.Listing = nil
	}
	return data, err
}

// search takes the query for a key and for an id. It can be both: a trace has the ids of its messages as keys.
func (c *Console) search(ctx context.Context, f form) (*listing, error) {
	from, badFrom := f.moment("from")
	to, badTo := f.moment("to")
	if err := cmp.Or(badFrom, badTo); err != nil {
		return nil, err
	}
	found, err := c.admin.FindByKey(ctx, f.Get("topic"), f.Get("q"))
	if !usable(err) {
		return nil, err
	}
	byID, idErr := c.admin.FindByID(ctx, f.Get("topic"), f.Get("q"))
	if err == nil && !errors.Is(idErr, admin.ErrMessageNotFound) {
		err = idErr
	}
	found = append(found, byID...)
	slices.SortFunc(found, func(x, y *admin.Message) int {
		return cmp.Or(x.StoreTime.Compare(y.StoreTime), cmp.Compare(x.OffsetMsgID, y.OffsetMsgID))
	})
	found = slices.CompactFunc(found, func(x, y *admin.Message) bool { return x.OffsetMsgID == y.OffsetMsgID })
	l, _ := list(func(yield func(*admin.Message, error) bool) {
		for _, m := range found {
			if !m.StoreTime.Before(from) && (to.IsZero() || m.StoreTime.Before(to)) && !yield(m, nil) {
				return
			}
		}
	}, f, "/messages")
	return l, err
}

func (c *Console) message(ctx context.Context, f form) (any, error) {
	copies, err := c.admin.FindByID(ctx, f.Get("topic"), f.Get("id"))
	if len(copies) == 0 {
		return nil, err
	}
	data := struct {
		*admin.Message
		Standings []admin.Standing
		Untracked error
	}{Message: copies[len(copies)-1]}
	data.Standings, data.Untracked = c.admin.Track(ctx, data.Message)
	return data, err
}

func (c *Console) deadLetters(ctx context.Context, f form) (any, error) {
	var data struct {
		Topics  []admin.Topic
		Listing *listing
	}
	var err error
	if group := f.Get("group"); group == "" {
		data.Topics, err = c.deadLetterTopics(ctx)
	} else {
		data.Listing, err = browse(f, "/dead-letters", func(span admin.Span) iter.Seq2[*admin.Message, error] { return c.admin.DeadLetters(ctx, group, span) })
	}
	return result(data, err)
}

func (c *Console) deadLetterTopics(ctx context.Context) ([]admin.Topic, error) {
	names, err := c.admin.TopicNames(ctx)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { _, dead := admin.DeadLetterGroup(name); return !dead })
	topics := make([]admin.Topic, len(names))
	var reading errgroup.Group
	reading.SetLimit(topicsAtOnce)
	for i, name := range names {
		reading.Go(func() (err error) {
			if topics[i], err = c.admin.Topic(ctx, name); errors.Is(err, rocketmq.ErrTopicNotFound) {
				return nil
			}
			return err
		})
	}
	err = reading.Wait()
	topics = slices.DeleteFunc(topics, func(t admin.Topic) bool { return t.Messages == 0 })
	if failure, failed := errors.AsType[*admin.NodesError](err); failed && len(topics) > 0 {
		failure.Partial = true // one topic's only broker is silent, and others have answered
	}
	return topics, err
}

func (c *Console) deadLetter(ctx context.Context, f form) (*admin.Message, error) {
	copies, err := c.admin.FindByID(ctx, admin.DeadLetterTopic(f.Get("group")), f.Get("id"))
	if len(copies) == 0 {
		return nil, err
	}
	return copies[len(copies)-1], nil
}

func (c *Console) previewResend(ctx context.Context, f form) (any, error) {
	letter, err := c.deadLetter(ctx, f)
	if err != nil {
		return nil, err
	}
	return messageRow{letter, human.Preview(letter.Body, previewLength)}, nil
}

func (c *Console) resend(ctx context.Context, f form) (string, error) {
	letter, err := c.deadLetter(ctx, f)
	if err == nil {
		_, err = c.admin.Resend(ctx, letter)
	}
	return link("/dead-letters", "group", f.Get("group"), "resent", "1"), err
}

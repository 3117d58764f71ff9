package cli

import (
	"context"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

func (a messageCommands) showTimelines(ctx context.Context, client *admin.Admin, topic, keyOrID string) error {
	timelines, err := await(a.app, "searching", func() ([]admin.Timeline, error) { return client.Timelines(ctx, topic, keyOrID) })
	for i, t := range timelines {
		if a.json {
			printJSON(a.app, t)
		} else {
			a.printf("%s", strings.Repeat("\n", min(i, 1)))
			a.print(timelineTables(t)...)
		}
	}
	return err
}

func timelineTables(t admin.Timeline) []*table {
	head := newTable()
	head.row("Message ID", t.ID)
	head.row("Topic", t.Topic)
	head.row("Tag", t.Tag)
	head.row("Keys", strings.Join(t.Keys, " "))
	head.row("State", human.Stage(t)+due(t.Due))
	for _, note := range t.Notes {
		head.row("Note", note)
	}

	events := newTable("TIME", "GROUP", "EVENT", "DETAILS")
	for _, e := range t.Events {
		events.row(human.PreciseTime(e.Time), e.Group, e.Kind, human.Event(e)+due(e.Due))
	}
	if len(t.Groups) == 0 {
		return []*table{head, events}
	}
	groups := newTable("GROUP", "OUTCOME", "NEXT ATTEMPT", "WHY")
	for _, s := range t.Groups {
		next := ""
		if !s.Next.IsZero() {
			next = human.Time(s.Next)
		}
		groups.row(s.Group, s.Outcome, next, human.Evidence(s))
	}
	return []*table{head, events, groups}
}

// due ends a sentence with a time, if there is one.
func due(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return ", due " + human.Time(t)
}

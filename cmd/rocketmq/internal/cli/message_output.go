package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

const previewLength = 48

// jsonMessage has its body as text if it is UTF-8, and otherwise in base64.
type jsonMessage struct {
	ID             string            `json:"id"`
	OffsetID       string            `json:"offsetID"`
	Topic          string            `json:"topic"`
	Queue          rocketmq.Queue    `json:"queue"`
	QueueOffset    int64             `json:"queueOffset"`
	Tag            string            `json:"tag"`
	Keys           []string          `json:"keys"`
	ShardingKey    string            `json:"shardingKey,omitempty"`
	Properties     map[string]string `json:"properties,omitempty"`
	Flag           int32             `json:"flag,omitempty"`
	Priority       *int              `json:"priority,omitempty"`
	ReconsumeTimes int               `json:"reconsumeTimes"`
	BornTime       time.Time         `json:"bornTime,omitzero"`
	BornHost       string            `json:"bornHost"`
	StoreTime      time.Time         `json:"storeTime"`
	Resent         time.Time         `json:"resent,omitzero"`
	Body           string            `json:"body,omitempty"`
	BodyBase64     []byte            `json:"bodyBase64,omitempty"`
	BodyError      string            `json:"bodyError,omitempty"`
	Groups         []admin.Standing  `json:"groups,omitempty"`
}

func messageJSON(m *admin.Message, standings []admin.Standing) jsonMessage {
	j := jsonMessage{
		ID: m.ID, OffsetID: m.OffsetMsgID, Topic: m.Topic, Queue: m.Queue, QueueOffset: m.QueueOffset,
		Tag: m.Tag, Keys: m.Keys, ShardingKey: m.ShardingKey, Flag: m.Flag, Priority: m.Priority, Properties: m.Properties, ReconsumeTimes: m.ReconsumeTimes,
		BornHost: m.BornHost.String(), StoreTime: m.StoreTime, Resent: m.Resent, Groups: standings,
	}
	if m.BornTime.After(admin.Beginning) && m.BornTime.Before(admin.End) { // a sender may write anything there
		j.BornTime = m.BornTime
	}
	switch {
	case m.BodyErr != nil:
		j.BodyError = m.BodyErr.Error()
	case utf8.Valid(m.Body):
		j.Body = string(m.Body)
	default:
		j.BodyBase64 = m.Body
	}
	return j
}

// column is one that only some lists of messages have.
type column struct {
	heading string
	cell    func(*admin.Message) string
}

func newMessageTable(extra ...column) *table {
	headings := []any{"STORED", "QUEUE@OFFSET", "MESSAGE ID", "OFFSET ID", "TAG", "KEYS"}
	for _, c := range extra {
		headings = append(headings, c.heading)
	}
	return newTable(append(headings, "BODY")...)
}

// listMessage adds a row, or prints a line of JSON.
func listMessage(a *app, t *table, m *admin.Message, extra ...column) {
	if a.json {
		printJSON(a, messageJSON(m, nil))
		return
	}
	cells := []any{human.PreciseTime(m.StoreTime), place(m), m.ID, m.OffsetMsgID, m.Tag, strings.Join(m.Keys, " ")}
	for _, c := range extra {
		cells = append(cells, c.cell(m))
	}
	t.row(append(cells, human.Preview(bodyOrReason(m), previewLength))...)
}

func printMessage(a *app, m *admin.Message, standings []admin.Standing) {
	t := newTable()
	t.row("Message ID", m.ID+"  (the sender's; the same in every copy)")
	t.row("Offset ID", m.OffsetMsgID+"  (the broker's; this copy's alone)")
	t.row("Topic", m.Topic)
	t.row("Stored in", place(m))
	t.row("Stored at", human.PreciseTime(m.StoreTime))
	t.row("Sent at", human.PreciseTime(m.BornTime)+" by "+m.BornHost.String())
	t.row("Tag", m.Tag)
	t.row("Keys", strings.Join(m.Keys, " "))
	t.row("Sharding key", m.ShardingKey)
	t.row("Failed attempts", m.ReconsumeTimes)
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		t.row("Property", name+"="+m.Properties[name])
	}
	for _, s := range standings {
		t.row("Group", s.Group+" "+human.Standing(s)+due(s.Next))
	}
	t.row("Body", human.Count(len(m.Body), "byte"))
	a.print(t)
	// Indented, so that a body cannot pass for the fields of another message.
	a.printf("  %s\n", strings.ReplaceAll(human.Text(string(bodyOrReason(m))), "\n", "\n  "))
}

func place(m *admin.Message) string { return fmt.Sprintf("%s@%d", m.Queue, m.QueueOffset) }

func bodyOrReason(m *admin.Message) []byte {
	if m.BodyErr != nil {
		return []byte("(unreadable: " + human.Error(m.BodyErr) + ")")
	}
	return m.Body
}

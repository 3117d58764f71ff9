package console

import (
	"html/template"
	"strconv"
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

const previewLength = 80

// functions are those that the templates call.
var functions = template.FuncMap{
	"line": human.Line, "reason": human.Error, "rate": human.Rate, "percent": human.Percent, "number": number, "link": link,
	"offset": human.Offset, "effect": human.Effect, "access": human.Access, "queues": human.Queues,
	"queueState": human.QueueState, "handled": human.Handled, "failed": human.Failed,
	"oldest": human.Oldest, "behind": human.Behind, "evidence": human.Evidence, "stage": human.Stage, "event": human.Event,
	"count":   human.Count[int64],
	"lag":     func(g admin.Group, partial bool) string { return human.Lag(g, partial, number) },
	"total":   func(n int64, partial bool) string { return human.Total(n, partial, number) },
	"counted": func(g admin.Group, n int64) string { return human.Counted(g, n, number) },
	"text":    func(body []byte) string { return human.Text(string(body)) },
	"preview": func(body []byte) string { return human.Preview(body, previewLength) },
	"tone":    func(outcome admin.Outcome) string { return tones[outcome] },
	"deadLetterGroup": func(topic string) string {
		group, _ := admin.DeadLetterGroup(topic)
		return group
	},
}

// tones has the class that colours each outcome. The others are grey.
var tones = map[admin.Outcome]string{admin.OutcomeConsumed: "good", admin.OutcomeRetrying: "warn", admin.OutcomeDeadLettered: "bad"}

// timeFunctions are the templates' functions that depend on the browser's zone.
func timeFunctions(zone *time.Location) template.FuncMap {
	return template.FuncMap{
		"time":        func(t time.Time) string { return human.TimeIn(t, zone) },
		"preciseTime": func(t time.Time) string { return human.PreciseTimeIn(t, zone) },
		"clock":       func(t time.Time) string { return human.TimeIn(t, zone)[len(time.DateOnly)+1:] },
	}
}

// number groups digits in threes.
func number(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

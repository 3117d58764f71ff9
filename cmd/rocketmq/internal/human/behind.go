package human

import (
	"fmt"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

// Handled is the rate of successes, as members report it.
func Handled(r *admin.Rates) string {
	if r == nil {
		return "unknown"
	}
	return Rate(r.HandledTPS)
}

// Failed is the rate of failures, as members report it.
func Failed(r *admin.Rates) string {
	if r == nil {
		return "unknown"
	}
	return Rate(r.FailedTPS)
}

// QueueState says what the member that reads a queue is doing with it.
func QueueState(g admin.Group, p admin.Progress) string {
	report, found := g.Report(p.Queue)
	switch {
	case found && report.State != "":
		return state(report)
	case found:
		return Count(report.Buffered, "message") + " buffered"
	case len(silent(g)) > 0:
		return "unknown: a member does not answer"
	case g.Pop && len(g.Members) > 0: // only ours name the queues that they pop, and none names a POP retry topic
		return ""
	default:
		return "no member reads it"
	}
}

func state(r admin.QueueReport) string {
	if r.RetriesOf != "" {
		r.State += " (the retries of " + r.RetriesOf + ")"
	}
	switch {
	case r.Problem != "":
		return r.State + ": " + r.Problem
	case r.LastFailure != "":
		return r.State + "; last failure: " + r.LastFailure
	default:
		return r.State
	}
}

// Oldest describes the oldest message of a queue that its member has fetched and is not done with.
func Oldest(g admin.Group, p admin.Progress) string {
	if report, _ := g.Report(p.Queue); report.Queue == p.Queue {
		return Unsettled(report.Oldest)
	}
	return ""
}

// Unsettled describes a message that a member is not done with, and is empty for nil.
func Unsettled(u *admin.Unsettled) string {
	if u == nil {
		return ""
	}
	text := fmt.Sprintf("offset %d, id %s", u.Offset, u.ID)
	if u.Failures > 0 {
		text += ", " + Count(u.Failures, "failure")
	}
	if u.Running {
		text += ", in a handler"
	}
	return text
}

func silent(g admin.Group) []admin.Member {
	return slices.DeleteFunc(slices.Clone(g.Members), func(m admin.Member) bool { return m.Silence == "" })
}

// maxCauses keeps a handler whose errors all differ from filling the page.
const maxCauses = 5

// Behind returns a sentence for each thing that holds a group up, or hides what does.
func Behind(g admin.Group) (sentences []string) {
	if g.Disabled() {
		sentences = append(sentences, "Consuming is disabled in the group's settings.")
	}
	if len(g.Members) == 0 {
		if g.Lag > 0 {
			sentences = append(sentences, "No member is connected.")
		}
		return sentences
	}
	sentences = append(sentences, causes(g)...)
	if n := heldWithoutResult(g); n > 0 {
		sentences = append(sentences, "Members that have finished nothing in the last minute hold "+Count(n, "message")+".")
	}
	unread := 0
	for _, p := range g.Queues {
		if _, found := g.Report(p.Queue); !found && p.Lag > 0 {
			unread++
		}
	}
	if unread > 0 && !g.Pop && len(silent(g)) == 0 {
		sentences = append(sentences, "No member reads "+Count(unread, "queue")+" with messages.")
	}
	if n := len(silent(g)); n > 0 {
		sentences = append(sentences, fmt.Sprintf("%d of %s gave no answer, and the rates of handling leave such members out.", n, Count(len(g.Members), "member")))
	} else if r := g.Rates; r != nil && r.FailedTPS > 0 {
		sentences = append(sentences, fmt.Sprintf("%s of the handlers' recent attempts failed.", Percent(r.FailedTPS/(r.FailedTPS+r.HandledTPS))))
	}
	return sentences
}

// heldWithoutResult is the sign of handlers that hang, and the only one that other clients' members give.
func heldWithoutResult(g admin.Group) (messages int) {
	for _, m := range g.Members {
		for _, r := range m.Reports {
			if m.Rates != nil && m.Rates.HandledTPS+m.Rates.FailedTPS == 0 && !r.HeldUp() {
				messages += r.Buffered
			}
		}
	}
	return messages
}

// causes counts the queues that members report as held up, by their state and error.
func causes(g admin.Group) (sentences []string) {
	var order []string
	queues := map[string]int{}
	for _, m := range g.Members {
		for _, r := range m.Reports {
			if cause := state(r); r.HeldUp() {
				if queues[cause]++; queues[cause] == 1 {
					order = append(order, cause)
				}
			}
		}
	}
	slices.SortStableFunc(order, func(x, y string) int { return queues[y] - queues[x] })
	for _, cause := range order[:min(len(order), maxCauses)] {
		sentences = append(sentences, Count(queues[cause], "queue")+": "+cause)
	}
	if len(order) > maxCauses {
		sentences = append(sentences, Count(len(order)-maxCauses, "other cause")+": see the queues.")
	}
	return sentences
}

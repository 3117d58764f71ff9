package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/consume/sendback"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/subscription"
	"github.com/rocketmqgo/rocketmq-go/internal/sql92"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	notIndexed = "the broker's index does not have it, so its retries cannot be looked up"

	// concurrentSpan is how far other clients' members work ahead of their oldest unsettled message, by default.
	concurrentSpan = 2000 + pullSize
)

// evidence is all that is known of one message and one group. It decides the outcome, and makes no request.
type evidence struct {
	history  *history
	group    *Group
	copy     *storedCopy // the newest that is meant for the group; nil if none is stored
	position position

	overdue     string // why a parked copy is in doubt
	failedNodes string // the nodes that did not answer
}

func standing(outcome Outcome, format string, args ...any) Standing {
	return Standing{Outcome: outcome, Reason: fmt.Sprintf(format, args...)}
}

func (e *evidence) decide() Standing {
	switch c := e.copy; {
	case e.tracedAsHandled() && !e.group.Broadcasting:
		return standing(OutcomeConsumed, "the trace shows that its handler succeeded")
	case c == nil:
		return standing(OutcomeUnknown, "no stored copy of it is found, and the trace shows no success")
	case c.isDeadLetter():
		return standing(OutcomeDeadLettered, "it is in %s", c.target)
	case c.isHalf():
		return standing(OutcomeUnknown, "no group gets it unless its transaction commits")
	case c.parked:
		return e.ofParked()
	case e.group.Broadcasting && !e.isFilteredOut():
		return standing(OutcomeUnknown, "the group broadcasts, and each member keeps its own offsets")
	}
	if s, covered := e.byMember(); covered {
		return s
	}
	if e.setAsideFor() != "" {
		return e.ofSetAside()
	}
	return e.byOffset()
}

// setAsideFor returns the copy's topic if it is a retry that the owner of its queue leaves to another reader.
func (e *evidence) setAsideFor() (topic string) {
	if e.copy.group != "" && sendback.IsSetAside(&e.copy.Delivery) {
		return e.copy.Topic
	}
	return ""
}

// ofSetAside cannot go by the group's offset, which is the owner's.
func (e *evidence) ofSetAside() Standing {
	const setAside = "its retry was set aside, as its topic was paused or a member lacked it"
	if report, _ := e.group.report(e.copy.Queue, e.copy.Topic); report.detail != nil && !report.detail.Cut && e.copy.QueueOffset >= report.detail.To {
		return e.pending("%s%s", setAside, heldUpNote(report))
	}
	return standing(OutcomeUnknown, "%s, and no member says what has become of it since", setAside)
}

// lastAttempt returns the group's latest call of its handler in the trace, or the zero attempt.
func (e *evidence) lastAttempt() attempt {
	for _, a := range slices.Backward(e.history.attempts) {
		if a.group == e.group.Name {
			return a
		}
	}
	return attempt{}
}

// tracedAsHandled is false for a success that a retry follows: Java's trace has one result for a batch of which some failed.
func (e *evidence) tracedAsHandled() bool {
	last := e.lastAttempt()
	switch c := e.copy; {
	case !last.succeeded || c == nil || c.group == "":
		return last.succeeded
	case last.number > c.ReconsumeTimes && !c.isDeadLetter():
		return true
	default: // it was replayed from its topic, after the failure that made the copy
		return slices.ContainsFunc(e.history.attempts, func(a attempt) bool { return a.group == last.group && a.ended && !a.succeeded }) &&
			last.began.After(c.StoreTime)
	}
}

// pending is the standing of a copy that the group still has before it.
func (e *evidence) pending(format string, args ...any) Standing {
	s := standing(OutcomeWaiting, format, args...)
	s.Attempt = e.copy.ReconsumeTimes + 1
	if last := e.lastAttempt(); last.ended && last.number >= s.Attempt && e.copy.group == "" { // it is retried from a member's memory
		s.Attempt = last.number + 1
	}
	if e.copy.group != "" || s.Attempt > 1 {
		s.Outcome = OutcomeRetrying
	}
	return s
}

func (e *evidence) ofParked() Standing {
	switch {
	case e.overdue != "":
		return standing(OutcomeUnknown, "%s", e.overdue)
	case e.isFilteredOut():
		return e.filteredOut()
	}
	s := e.pending("the broker holds it until its delay is over")
	s.Next = e.copy.due
	return s
}

// byMember goes by what a member of ours says of the copy's queue, if that covers the copy.
func (e *evidence) byMember() (_ Standing, covered bool) {
	offset := e.copy.QueueOffset
	for _, m := range e.group.Members {
		report, _ := m.report(e.copy.Queue, e.setAsideFor())
		if report.detail == nil || report.Queue != e.copy.Queue || e.group.Broadcasting {
			continue
		}
		if i := slices.IndexFunc(report.detail.Unsettled, func(u remote.Unsettled) bool { return u.Offset == offset }); i >= 0 {
			return e.unsettled(report, report.detail.Unsettled[i]), true
		}
		if offset < report.detail.From || offset >= report.detail.To {
			continue
		}
		if takes, known := e.takes(m.Subscriptions); known && !takes {
			return e.filteredOut(m.Subscriptions...), true
		} else if known {
			return e.consumedUnlessRetried("its member has finished with it, and left no retry"), true
		}
	}
	return Standing{}, false
}

func (e *evidence) unsettled(report QueueReport, u remote.Unsettled) Standing {
	s := e.pending("its member has fetched it%s", heldUpNote(report))
	s.Attempt = u.Failures + 1
	switch {
	case u.Running:
		s.Reason = "it is in a handler now"
	case u.SendingBack:
		s.Reason, s.Attempt = "it has failed, and its member is sending it back", 0
	case u.RetryMillis > 0:
		s.Reason, s.Next = "its member holds it for the next attempt", report.heard.Add(time.Duration(min(u.RetryMillis, 1<<40))*time.Millisecond)
	}
	if u.Failures > 0 || u.SendingBack {
		s.Outcome = OutcomeRetrying
		if failure := cmp.Or(report.Problem, report.LastFailure); failure != "" && !strings.HasSuffix(s.Reason, failure) {
			s.Reason += "; the last error in its queue: " + failure
		}
	}
	return s
}

// consumedUnlessRetried is for a copy that the group has settled. That is a success only if it left no other copy.
func (e *evidence) consumedUnlessRetried(reason string) Standing {
	switch {
	case e.failedNodes != "":
		return standing(OutcomeUnknown, "the group has finished with it, but a retry may lie on %s, which gave no answer", e.failedNodes)
	case !e.history.indexed:
		return standing(OutcomeUnknown, "the group has finished with it, but %s", notIndexed)
	default:
		return standing(OutcomeConsumed, "%s", reason)
	}
}

func (e *evidence) byOffset() Standing {
	p, offset := e.position, e.copy.QueueOffset
	report, reported := e.group.Report(e.copy.Queue)
	ours := report.detail != nil && report.Queue == e.copy.Queue
	tookOverLater := ours && offset < report.detail.From
	switch {
	case p.leased:
		s := e.pending("the group has taken it, and not acked it; it comes again when its lease ends")
		s.Next = p.leaseEnd
		return s
	case p.acked && p.uncounted == "" && !e.isFilteredOut():
		return e.consumedUnlessRetried("the group has acked it, and left no retry")
	case tookOverLater && !e.group.Broadcasting:
		return e.passed("its member began on this queue, or with this filter, after the message")
	case e.isFilteredOut():
		return e.filteredOut()
	case p.err != nil:
		return standing(OutcomeUnknown, "the group's offset cannot be read: %s", strings.TrimPrefix(p.err.Error(), "rocketmq: "))
	case p.passed, reported && !ours && report.offset > offset:
		return e.passed(e.whyUnconfirmed())
	case ours && report.detail.Cut, report.unordered && report.Buffered > 0 && report.offset < offset && offset-report.offset <= concurrentSpan:
		return standing(OutcomeUnknown, "its member is not done with an earlier message, and may have handled this one meanwhile")
	case p.ahead < 0 && !reported && e.copy.group == "":
		return standing(OutcomeUnknown, "the group has no offset in this queue, so it may begin before or after the message")
	}
	reason := "it is next in its queue"
	if p.ahead > 0 {
		reason = fmt.Sprintf("it is number %d in line in its queue", p.ahead+1)
	}
	switch {
	case len(e.group.Members) == 0:
		return e.pending("%s, and no member is connected", reason)
	case !reported && !e.group.Pop && !e.hasSilentMember(): // other clients' members do not name the queues that they pop
		return e.pending("%s, and no member reads that queue", reason)
	default:
		return e.pending("%s%s", reason, heldUpNote(report))
	}
}

func (e *evidence) hasSilentMember() bool {
	return slices.ContainsFunc(e.group.Members, func(m Member) bool { return m.Silence != "" })
}

// passed is for a copy that the group's offset is beyond, when nothing says whether it was handled.
func (e *evidence) passed(why string) Standing {
	if e.position.uncounted != "" {
		return standing(OutcomeUnknown, "the group has passed it, but may still have it leased: %s", e.position.uncounted)
	}
	if last := e.lastAttempt(); last.ended && last.number > e.copy.ReconsumeTimes {
		return standing(OutcomeUnknown, "the group has passed it, but the trace shows that attempt %d failed, and no retry is found", last.number)
	}
	return standing(OutcomeUnknown, "the group has passed it, and no retry is found, but %s: it was handled, or else skipped", why)
}

func (e *evidence) whyUnconfirmed() string {
	switch {
	case len(e.group.Members) == 0:
		return "no member is connected, so its filter is not known"
	case e.hasSilentMember():
		return "a member does not answer"
	default:
		return "neither a member nor the trace says that the group did not start after it, or was not reset past it"
	}
}

func heldUpNote(report QueueReport) string {
	switch {
	case !report.HeldUp():
		return ""
	case report.Problem == "":
		return fmt.Sprintf(" (the queue: %s)", report.State)
	default:
		return fmt.Sprintf(" (the queue: %s: %s)", report.State, report.Problem)
	}
}

// subscriptions returns all that the group's members and brokers name.
func (e *evidence) subscriptions() []Subscription {
	all := slices.Clone(e.group.Subscriptions)
	for _, m := range e.group.Members {
		all = append(all, m.Subscriptions...)
	}
	return all
}

func (e *evidence) isFilteredOut() bool {
	takes, known := e.takes(e.subscriptions())
	return known && !takes
}

// takes reports whether the filters on the message's topic take the copy. That is known only if they agree. A retry is past the filter.
func (e *evidence) takes(subscriptions []Subscription) (takes, known bool) {
	if e.copy.group != "" {
		return true, true
	}
	for _, s := range subscriptions {
		if s.Topic != e.copy.Topic {
			continue
		}
		matches := subscription.Tags(s.Expression).Admits(e.copy.Tag)
		if s.Type != remote.ExpressionTag {
			filter, err := sql92.Parse(s.Expression, sql92.V5)
			if err != nil || s.Type != remote.ExpressionSQL92 {
				return false, false
			}
			matches = filter.Matches(e.copy.System.Get)
		}
		if known && matches != takes {
			return false, false
		}
		takes, known = matches, true
	}
	return takes, known
}

// filteredOut names the filter among the given subscriptions, or else among the group's.
func (e *evidence) filteredOut(subscriptions ...Subscription) Standing {
	subscriptions = append(slices.Clone(subscriptions), e.subscriptions()...)
	filter := subscriptions[slices.IndexFunc(subscriptions, func(s Subscription) bool { return s.Topic == e.copy.Topic })]
	return standing(OutcomeFilteredOut, "the filter that the group has now, [%s], does not take it", remote.ReportText(filter.Expression))
}

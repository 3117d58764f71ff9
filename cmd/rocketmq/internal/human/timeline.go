package human

import (
	"fmt"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

// The words here hold no time, since only the caller knows the reader's zone.

// Standing says what a group has done with a message, and how we know.
func Standing(s admin.Standing) string { return string(s.Outcome) + ": " + Evidence(s) }

// Evidence is [Standing] without the outcome.
func Evidence(s admin.Standing) string {
	if s.Outcome == admin.OutcomeRetrying && s.Attempt > 0 {
		return fmt.Sprintf("attempt %d; %s", s.Attempt, s.Reason)
	}
	return s.Reason
}

// Stage says whether a message has reached its topic.
func Stage(t admin.Timeline) string {
	switch t.Stage {
	case admin.StageStored:
		return "stored in its topic"
	case admin.StageDelayed:
		return "delayed: no group gets it before it is due"
	case admin.StageRecalled:
		return "recalled before it was due"
	case admin.StageHalf:
		return "a half message: its transaction is still open, or was rolled back"
	case admin.StageRolledBack:
		return "a half message whose transaction was rolled back"
	case admin.StageAbandoned:
		return "a half message that the broker has given up on, as no producer gave a verdict"
	default:
		return "not found in its topic: it has expired, or its broker is away"
	}
}

// Event gives the details of an event.
func Event(e admin.Event) string {
	var details []string
	if e.Attempt > 0 && e.OffsetMsgID != "" {
		details = append(details, fmt.Sprint("for attempt ", e.Attempt))
	} else if e.Attempt > 0 {
		details = append(details, fmt.Sprint("attempt ", e.Attempt))
	}
	if e.Kind == admin.EventStarted {
		details = append(details, "no result is recorded")
	}
	if e.Client != "" {
		details = append(details, "by "+e.Client)
	}
	if e.Took > 0 {
		details = append(details, fmt.Sprint("took ", e.Took))
	}
	if e.OffsetMsgID != "" {
		details = append(details, fmt.Sprintf("in %s@%d", e.Queue, e.QueueOffset))
	}
	return strings.Join(details, ", ")
}

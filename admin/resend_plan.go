package admin

import (
	"cmp"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// ResendSpec selects a group's dead letters by the time at which they became that.
type ResendSpec struct {
	Group string
	Span  Span // the zero value selects all

	// Again includes the letters that were resent before.
	Again bool
}

// ResendPlan is the preview of a resend. [Admin.PlanResend] makes it, and [Admin.ApplyResend] carries it out.
// Its size does not grow with the number of letters.
type ResendPlan struct {
	Group        string
	Letters      int64 // to resend
	ResentBefore int64 // left out, or with Again counted among Letters

	ranges []letterRange
}

// letterRange is a plan's part of one queue. Times are the broker's milliseconds.
type letterRange struct {
	Broker      string
	QueueID     int
	First, Last int64 // offsets
	Stored      int64 // the latest of its letters
	Resent      int64 // the latest resend that is to be repeated, or 0
}

// add takes the letters of each queue in their order.
func (p *ResendPlan) add(m *Message, again bool) {
	if !m.Resent.IsZero() {
		if p.ResentBefore++; !again {
			return
		}
	}
	p.Letters++
	i := slices.IndexFunc(p.ranges, func(r letterRange) bool { return r.Broker == m.Queue.Broker && r.QueueID == m.Queue.ID })
	if i < 0 {
		i, p.ranges = len(p.ranges), append(p.ranges, letterRange{Broker: m.Queue.Broker, QueueID: m.Queue.ID, First: m.QueueOffset})
	}
	r := &p.ranges[i]
	r.Last, r.Stored, r.Resent = m.QueueOffset, max(r.Stored, m.StoreTime.UnixMilli()), max(r.Resent, m.Resent.UnixMilli())
}

const resendTokenKind = "resend1"

type resendToken struct {
	Group                 string
	Letters, ResentBefore int64
	Ranges                []letterRange
}

// Token returns the plan as text for a URL or a form. It is not signed: whoever can apply it could make any other.
func (p ResendPlan) Token() string {
	return encodeToken(resendTokenKind, resendToken{p.Group, p.Letters, p.ResentBefore, p.ranges})
}

// ParseResendPlan reads a [ResendPlan.Token].
func ParseResendPlan(token string) (ResendPlan, error) {
	var t resendToken
	if err := decodeToken(resendTokenKind, token, &t); err != nil {
		return ResendPlan{}, err
	}
	plan := ResendPlan{t.Group, t.Letters, t.ResentBefore, t.Ranges}
	return plan, plan.check()
}

func (p ResendPlan) check() error {
	impossible := func(r letterRange) bool { return r.QueueID < 0 || r.First < 0 || r.Last < r.First || r.Last > 1<<62 }
	return cmp.Or(
		invalid.Unless(p.Group != "" && (p.Letters > 0) == (len(p.ranges) > 0), "Plan", "it does not come from a preview"),
		invalid.Unless(!slices.ContainsFunc(p.ranges, impossible), "Plan", "it has an impossible offset"),
	)
}

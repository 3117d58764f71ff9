package console

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

type deadLetterPages struct{ admin *admin.Admin }

// list shows one group's dead letters, or else the groups that have some.
func (p deadLetterPages) list(ctx context.Context, f form) (any, error) {
	if group := f.Get("group"); group != "" {
		return result(browse(f, func(q admin.PageQuery) (admin.Page, error) { return p.admin.DeadLetterPage(ctx, group, q) }))
	}
	topics, err := p.admin.DeadLetterTopics(ctx)
	byGroup := map[string]admin.Topic{}
	all := catalog[admin.Topic]{figures: topicFigures, describe: func(groups ...string) (rows []admin.Topic, _ error) {
		for _, group := range groups {
			rows = append(rows, byGroup[group])
		}
		return rows, err
	}}
	for _, t := range topics {
		group, _ := admin.DeadLetterGroup(t.Name)
		all.names, byGroup[group] = append(all.names, group), t
	}
	return result(all.table(f))
}

func (p deadLetterPages) previewResend(ctx context.Context, f form) (any, error) {
	letter, err := findCopy(ctx, p.admin, admin.DeadLetterTopic(f.Get("group")), f)
	if letter == nil {
		return nil, err
	}
	return result(letter, err)
}

func (p deadLetterPages) resend(ctx context.Context, f form) (string, error) {
	letter, err := findCopy(ctx, p.admin, admin.DeadLetterTopic(f.Get("group")), f)
	if letter == nil {
		return "", err
	}
	// The letter goes only if nobody has resent it since the preview, which a second click has.
	letter.Resent = time.Time{}
	if millis, err := strconv.ParseInt(f.Get("resent"), 10, 64); err == nil {
		letter.Resent = time.UnixMilli(millis)
	}
	resent, err := p.admin.ResendAgain(ctx, letter)
	return link("/dead-letters", "group", f.Get("group"), "resent", strconv.Itoa(resent)), err
}

func (p deadLetterPages) previewResendAll(ctx context.Context, f form) (any, error) {
	span, err := f.span()
	if err != nil {
		return nil, err
	}
	return result(p.admin.PlanResend(ctx, admin.ResendSpec{Group: f.Get("group"), Span: span}, nil))
}

func (p deadLetterPages) resendAll(ctx context.Context, f form) (string, error) {
	plan, err := admin.ParseResendPlan(f.Get("plan"))
	if err != nil {
		return "", err
	}
	resent, err := p.admin.ApplyResend(ctx, plan, nil)
	if err != nil {
		return "", fmt.Errorf("stopped after %s; count again to resend the rest: %w", human.Count(resent, "dead letter"), err)
	}
	return link("/dead-letters", "group", plan.Group, "resent", fmt.Sprint(resent)), nil
}

package console

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

type topicPages struct{ admin *admin.Admin }

var topicFigures = map[string]func(admin.Topic) float64{
	"messages": func(t admin.Topic) float64 { return float64(t.Messages) },
	"produce":  func(t admin.Topic) float64 { return t.ProduceTPS },
	"consume":  func(t admin.Topic) float64 { return t.ConsumeTPS },
	"stored":   func(t admin.Topic) float64 { return float64(t.LastStored.UnixMilli()) },
}

func (p topicPages) list(ctx context.Context, f form) (any, error) {
	names, namesErr := p.admin.ApplicationTopicNames(ctx)
	if !usable(namesErr) {
		return nil, namesErr
	}
	describe := func(names ...string) ([]admin.Topic, error) { return p.admin.DescribeTopics(ctx, names...) }
	t, err := catalog[admin.Topic]{names: names, describe: describe, figures: topicFigures}.table(f)
	return result(t, worse(namesErr, err))
}

func (p topicPages) one(ctx context.Context, f form) (any, error) {
	return result(p.admin.Topic(ctx, f.Get("name")))
}

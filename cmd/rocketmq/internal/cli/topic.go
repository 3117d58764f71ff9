package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

// topicCommands are those under "topic".
type topicCommands struct{ *app }

func (a topicCommands) topicCommand() *cobra.Command {
	return family("topic", "List, show, create, update and delete topics",
		a.listTopicsCommand(),
		a.adminCommand("show TOPIC", "Show a topic's route, queues and groups", a.showTopic),
		a.createTopicCommand(),
		updateTopicCommand(a.app),
		a.destructive(a.adminCommand("delete TOPIC", "Delete a topic and its messages", a.deleteTopic)),
	)
}

func (a topicCommands) listTopicsCommand() *cobra.Command {
	var all bool
	c := a.adminCommand("list", "List the applications' topics with their traffic", func(ctx context.Context, client *admin.Admin, _ []string) error {
		if all {
			names, err := client.TopicNames(ctx)
			return show(a.app, names, err, func() {
				for _, name := range names {
					a.printf("%s\n", human.Line(name))
				}
			})
		}
		topics, err := await(a.app, "reading the topics", func() ([]admin.Topic, error) { return client.Topics(ctx) })
		return show(a.app, topics, err, func() { a.print(topicTable(err != nil, topics...)) })
	})
	c.Flags().BoolVar(&all, "all", false, "list only names, with RocketMQ's own, retry and dead-letter topics")
	return c
}

func topicTable(partial bool, topics ...admin.Topic) *table {
	t := newTable("TOPIC", "QUEUES", "MESSAGES", "PRODUCE/S", "CONSUME/S", "LAST STORED", "TYPE", "GROUPS")
	for _, topic := range topics {
		t.row(topic.Name, len(topic.Queues), human.Total(topic.Messages, partial, digits), human.Rate(topic.ProduceTPS), human.Rate(topic.ConsumeTPS),
			human.Time(topic.LastStored), topic.Type, list(topic.Groups))
	}
	return t
}

func (a topicCommands) showTopic(ctx context.Context, client *admin.Admin, args []string) error {
	topic, err := await(a.app, "reading the topic", func() (admin.Topic, error) { return client.Topic(ctx, args[0]) })
	return show(a.app, topic, err, func() {
		route := newTable("BROKER", "MASTER", "READ QUEUES", "WRITE QUEUES", "ACCESS")
		for _, p := range topic.Route {
			route.row(p.Broker, p.Master, p.ReadQueues, p.WriteQueues, human.Access(p))
		}
		queues := newTable("BROKER", "QUEUE", "MIN OFFSET", "MAX OFFSET", "LAST STORED")
		for _, q := range topic.Queues {
			queues.row(q.Queue.Broker, q.Queue.ID, q.MinOffset, q.MaxOffset, human.Time(q.LastStored))
		}
		a.print(topicTable(err != nil, topic), route, queues)
	})
}

func (a topicCommands) createTopicCommand() *cobra.Command {
	var spec admin.TopicSpec
	c := a.adminCommand("create NAME", "Create a topic on every broker, or give it more queues", func(ctx context.Context, client *admin.Admin, args []string) error {
		spec.Name = args[0]
		spec.Brokers = words(spec.Brokers)
		return a.showResults(await(a.app, "waiting for the route", func() ([]admin.Result, error) { return client.CreateTopic(ctx, spec) }))
	})
	c.Flags().IntVarP(&spec.Queues, "queues", "q", 0, "queues on each broker (default 8, or as many as it has)")
	c.Flags().StringVar(&spec.Type, "type", "", "message `type` for RocketMQ 5: NORMAL, FIFO, DELAY, TRANSACTION or PRIORITY")
	c.Flags().StringSliceVar(&spec.Brokers, "broker", nil, "only on these `brokers`")
	return c
}

func (a topicCommands) deleteTopic(ctx context.Context, client *admin.Admin, args []string) error {
	topic, err := client.Topic(ctx, args[0])
	if !usable(err) {
		return err
	}
	held := human.Count(topic.Messages, "message")
	if err != nil {
		held += " or more"
	}
	if err := a.confirm(ctx, "Delete the topic %q and its %s?", args[0], held); err != nil {
		return err
	}
	return a.showResults(await(a.app, "deleting", func() ([]admin.Result, error) { return client.DeleteTopic(ctx, args[0]) }))
}

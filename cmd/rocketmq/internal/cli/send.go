package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// maxBody is the default limit of producers and brokers.
const maxBody = 4 << 20

func sendCommand(a *app) *cobra.Command {
	var m rocketmq.Message
	var properties []string
	var lines, fromJSON, keepIDs bool
	c := a.command("send TOPIC [BODY]", "Send a message, from the argument or from standard input", func(ctx context.Context, args []string) error {
		switch {
		case (lines || fromJSON) && len(args) > 1:
			return usagef("--lines and --from-json read standard input, so they take no BODY")
		case keepIDs && !fromJSON:
			return usagef("--keep-ids needs --from-json")
		}
		m.Topic, m.Keys, m.Properties = args[0], strings.Fields(strings.Join(m.Keys, " ")), map[string]string{}
		for _, pair := range properties {
			name, value, found := strings.Cut(pair, "=")
			if !found {
				return usagef("--property %q is not NAME=VALUE", pair)
			}
			m.Properties[strings.TrimSpace(name)] = value
		}
		cc, err := a.clientConfig()
		if err != nil {
			return err
		}
		config := producer.Config{ClientConfig: cc, Group: "rocketmq-cli"}
		if a.flags.Changed("timeout") { // its default is no longer than a broker waits for its disk or slave
			config.SendMsgTimeout = a.timeout
		}
		p, err := producer.New(config)
		if err != nil {
			return err
		}
		defer p.Shutdown(ctx)

		switch {
		case fromJSON:
			return (&lineSender{app: a, producer: p, config: config, verbose: true}).run(ctx, jsonInput(a.in, m.Topic, keepIDs))
		case lines:
			return (&lineSender{app: a, producer: p, config: config}).run(ctx, plainInput(a.in, m))
		case len(args) > 1:
			m.Body = []byte(args[1])
		default:
			if isTerminal(a.in) {
				a.notef("Type the body, and end it with Ctrl-D.")
			}
			if m.Body, err = interruptible(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(a.in, maxBody+1)) }); err != nil {
				return err
			}
		}
		result, err := p.Send(ctx, &m)
		a.printSent(result, 0)
		return err
	})
	c.Flags().StringVar(&m.Tag, "tag", "", "the `tag` that consumers filter on")
	c.Flags().StringArrayVarP(&m.Keys, "key", "k", nil, "a `key` to find it by; may be repeated")
	c.Flags().StringArrayVarP(&properties, "property", "p", nil, "a property, as `name=value`; may be repeated")
	c.Flags().StringVar(&m.ShardingKey, "sharding-key", "", "messages with one such `key` stay in order")
	c.Flags().DurationVar(&m.Delay, "delay", 0, "deliver it after this long (RocketMQ 5)")
	c.Flags().IntVar(&m.DelayLevel, "delay-level", 0, "deliver it after this `level` of the broker's delay table")
	c.Flags().BoolVar(&lines, "lines", false, "send each line of standard input that is not blank")
	c.Flags().BoolVar(&fromJSON, "from-json", false, "send the messages on standard input, as --json prints them, with their tags, keys and properties")
	c.Flags().BoolVar(&keepIDs, "keep-ids", false, "with --from-json, keep the messages' ids, so that consumers which deduplicate know them")
	for _, other := range []string{"lines", "tag", "key", "property", "sharding-key", "delay", "delay-level"} {
		c.MarkFlagsMutuallyExclusive("from-json", other)
	}
	return c
}

// printSent prints a message that was stored, and its line of the input unless that is 0.
func (a *app) printSent(result rocketmq.SendResult, line int) {
	switch {
	case result.Status == 0:
	case a.json:
		printJSON(a, struct {
			ID          string         `json:"id"`
			Line        int            `json:"line,omitempty"`
			OffsetID    string         `json:"offsetID"`
			Queue       rocketmq.Queue `json:"queue"`
			QueueOffset int64          `json:"queueOffset"`
			Status      string         `json:"status"`
		}{result.MsgID, line, result.OffsetMsgID, result.Queue, result.QueueOffset, result.Status.String()})
	default:
		text := fmt.Sprintf("%s  %s@%d  message id %s  offset id %s", result.Status, result.Queue, result.QueueOffset, result.MsgID, result.OffsetMsgID)
		if line > 0 {
			text = fmt.Sprintf("%s  line %d", text, line)
		}
		a.printf("%s\n", human.Line(text))
	}
}

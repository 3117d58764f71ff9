package cli

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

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
			return importer{app: a, producer: p, config: config, topic: m.Topic, keepIDs: keepIDs}.run(ctx)
		case lines:
			return sendLines(ctx, a, p, m)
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
		return send(ctx, a, p, &m)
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

// sendProgress is [app.progress], unless the results show it.
func (a *app) sendProgress() (sent *atomic.Int64, stop func()) {
	if sent, stop = a.progress("sending"); isTerminal(a.out) || isTerminal(a.in) {
		stop()
	}
	return sent, stop
}

func sendLines(ctx context.Context, a *app, p *producer.Producer, m rocketmq.Message) error {
	sent, stop := a.sendProgress()
	defer stop()
	lines := bufio.NewScanner(a.in)
	lines.Buffer(nil, maxBody+len("\r\n"))
	for number := 1; ; number++ {
		more, err := interruptible(ctx, func() (bool, error) { return lines.Scan(), lines.Err() })
		if more && err == nil {
			if m.Body = lines.Bytes(); number == 1 {
				m.Body = bytes.TrimPrefix(m.Body, []byte("\uFEFF"))
			}
			if len(bytes.TrimSpace(m.Body)) > 0 {
				err = send(ctx, a, p, &m)
				sent.Add(1)
			}
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if !more {
			return nil
		}
	}
}

func send(ctx context.Context, a *app, p *producer.Producer, m *rocketmq.Message) error {
	result, err := p.Send(ctx, m)
	a.printSent(result, 0)
	return err
}

// printSent prints a message that was stored, and its line of the input unless that is 0.
func (a *app) printSent(result rocketmq.SendResult, line int) {
	fields := map[string]any{
		"status": result.Status.String(), "id": result.MsgID, "offsetID": result.OffsetMsgID, "queue": result.Queue, "queueOffset": result.QueueOffset,
	}
	text := fmt.Sprintf("%s  %s@%d  message id %s  offset id %s", result.Status, result.Queue, result.QueueOffset, result.MsgID, result.OffsetMsgID)
	if line > 0 {
		fields["line"], text = line, fmt.Sprintf("%s  line %d", text, line)
	}
	switch {
	case result.Status == 0:
	case a.json:
		printJSON(a, fields)
	default:
		a.printf("%s\n", human.Line(text))
	}
}

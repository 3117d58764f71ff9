package producer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/sender"
	"github.com/rocketmqgo/rocketmq-go/internal/sender/middleware"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Verdict says how a local transaction ended.
type Verdict int

// The zero Verdict decides nothing.
const (
	Unknown  Verdict = iota // the broker will ask again, 15 times by default
	Commit                  // deliver the message
	Rollback                // discard it
)

func (v Verdict) String() string {
	switch v {
	case Commit:
		return "commit"
	case Rollback:
		return "rollback"
	default:
		return "unknown"
	}
}

// TransactionResult is the outcome of [Producer.SendInTransaction].
type TransactionResult struct {
	rocketmq.SendResult // of the hidden message

	Verdict Verdict

	// Settled says that the broker has confirmed the Verdict. If not, it will ask CheckTransaction.
	// Through a proxy it is never set.
	Settled bool
}

// SendInTransaction ties msg to a local transaction. It stores msg hidden from
// consumers, runs local, and has the broker deliver or discard msg as local
// says. local should record msgID with its work, for CheckTransaction to find.
//
// An error means that local did not run. Once it has, there is nothing to repeat:
// if it says [Unknown], or its verdict is lost, the broker asks CheckTransaction.
//
// local runs on the caller's goroutine, and a panic in it is not recovered: it reaches
// the caller, who must not take the work for done. No verdict is sent, as local may
// have committed first, so the broker asks CheckTransaction. The producer stays usable.
func (p *Producer) SendInTransaction(ctx context.Context, msg *rocketmq.Message, local func(ctx context.Context, msgID string) Verdict) (TransactionResult, error) {
	var half rocketmq.Message
	if msg != nil {
		half = *msg
	}
	if half.ID == "" {
		half.ID = p.sender.IDs.Next(time.Now())
	}
	result := TransactionResult{SendResult: rocketmq.SendResult{MsgID: half.ID}}
	var err error
	refusal := p.transactions.admit(msg, local != nil)
	if refusal == nil {
		refusal = p.sender.Hold(func() { result, err = p.transactions.run(ctx, &half, p.options, local) })
	}
	if refusal != nil {
		return result, notStored(half.Topic, half.ID, refusal)
	}
	return result, err
}

// run stores the half message, runs local, and sends its verdict.
func (t *transactions) run(ctx context.Context, half *rocketmq.Message, options sender.Options, local func(context.Context, string) Verdict) (result TransactionResult, err error) {
	t.track(half.ID, +1)
	defer t.track(half.ID, -1)
	options.Kind, options.System, options.Admitted = sender.Half, t.properties, true
	half, result.SendResult, err = t.send(ctx, half, options)
	switch {
	case err == nil:
		result.Verdict = local(ctx, half.ID)
	case result.Status != 0: // middleware has failed it, or it is not durable and could vanish after local has committed
		result.Verdict, err = Rollback, notStored(half.Topic, half.ID, errors.Unwrap(err)) // no consumer will get it
	default:
		return result, err
	}
	// The verdict is worth sending even if the caller has stopped waiting.
	result.Settled = t.settle(context.WithoutCancel(ctx), half, result)
	return result, err
}

// send stores the half message, and returns it as the middleware has left it.
func (t *transactions) send(ctx context.Context, half *rocketmq.Message, options sender.Options) (*rocketmq.Message, rocketmq.SendResult, error) {
	id := half.ID
	store := func(ctx context.Context, msg *rocketmq.Message, options sender.Options) (rocketmq.SendResult, error) {
		if msg != nil {
			msg.ID = cmp.Or(msg.ID, id)
			if err := t.checkHalf(msg, id); err != nil {
				return rocketmq.SendResult{MsgID: id}, notStored(msg.Topic, id, err)
			}
		}
		return t.sender.Send(ctx, msg, options)
	}
	if t.chain != nil {
		return t.chain.Send(ctx, middleware.Transaction, half, options, store)
	}
	result, err := store(ctx, half, options)
	return half, result, err
}

func notStored(topic, id string, err error) error {
	return &rocketmq.SendError{Outcome: rocketmq.OutcomeNotStored, Topic: topic, MsgID: id, Err: err}
}

// transactions gives brokers the verdicts of a producer group.
type transactions struct {
	sender     *sender.Sender
	chain      *middleware.Chain // or nil
	session    *session.Session
	wireGroup  string
	topics     []string
	properties remote.Properties // that make a message a half message
	check      func(context.Context, *rocketmq.Delivery) Verdict

	mu      sync.Mutex
	running map[string]int // by message id
	// A broker stores a half message again each time it checks it, and only a verdict on the
	// latest copy ends the checks. copies has that copy for each running transaction.
	copies map[string]remote.EndTransactionHeader
}

func newTransactions(s *sender.Sender, chain *middleware.Chain, group string, config Config) *transactions {
	t := &transactions{
		sender: s, chain: chain, session: s.Session, wireGroup: s.Session.Namespace.Wrap(group), check: config.CheckTransaction,
		running: map[string]int{}, copies: map[string]remote.EndTransactionHeader{},
	}
	t.properties = t.properties.With(remote.PropTransaction, "true").With(remote.PropProducerGroup, t.wireGroup)
	for _, topic := range config.TransactionTopics {
		topic = strings.TrimSpace(topic)
		t.topics = append(t.topics, topic)
		t.session.Pin(topic) // a check may come long after the last send
	}
	return t
}

func (t *transactions) admit(msg *rocketmq.Message, hasLocal bool) error {
	switch {
	case msg == nil:
		return invalid.Field("Message", "it is nil")
	case !hasLocal:
		return invalid.Field("local", "it is nil")
	case t.check == nil:
		return invalid.Field("CheckTransaction", "a producer needs it to send in a transaction")
	default:
		return nil
	}
}

// checkHalf follows the middleware, which may have changed msg.
func (t *transactions) checkHalf(msg *rocketmq.Message, id string) error {
	switch {
	case msg.ID != id:
		return invalid.Field("ID", "middleware cannot change it in a transaction")
	case !slices.Contains(t.topics, msg.Topic):
		return invalid.Fieldf("Topic", "%.130q is not among the TransactionTopics", msg.Topic)
	case isDelayed(msg):
		return invalid.Field("Delay", "a message in a transaction cannot be delayed")
	case msg.Priority != nil:
		return invalid.Field("Priority", "a broker ignores it in a transaction")
	default:
		return nil
	}
}

// track changes how many transactions are under way for a message id, and returns that number.
func (t *transactions) track(id string, change int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	count := t.running[id] + change
	if t.running[id] = count; count == 0 {
		delete(t.running, id)
		delete(t.copies, id)
	}
	return count
}

// settle sends the verdict of a local transaction that has just run, and reports whether the broker confirmed it.
func (t *transactions) settle(ctx context.Context, half *rocketmq.Message, result TransactionResult) bool {
	_, position, err := remote.ParseOffsetID(result.OffsetMsgID)
	if err == nil {
		info := rocketmq.SettleInfo{Message: half, Region: result.Region, TraceOff: result.TraceOff}
		err = t.end(ctx, result.Verdict, info, t.latestCopy(remote.EndTransactionHeader{
			Topic: result.Queue.Topic, Broker: t.session.BrokerOf(result.Queue),
			QueueOffset: result.QueueOffset, CommitLogOffset: position,
			MsgID: result.MsgID, TransactionID: result.MsgID,
		}))
	}
	if err != nil {
		t.session.ReportFailure("ending a transaction", result.Queue, err)
	}
	// A proxy accepts any verdict, but passes on only one that answers a check.
	return err == nil && !t.session.ViaProxy() && (result.Verdict == Commit || result.Verdict == Rollback)
}

// latestCopy notes one copy of a running transaction's half message, and returns the latest on its broker.
func (t *transactions) latestCopy(half remote.EndTransactionHeader) remote.EndTransactionHeader {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.copies[half.MsgID]; known.Broker == half.Broker && known.CommitLogOffset > half.CommitLogOffset {
		return known
	}
	t.copies[half.MsgID] = half
	return half
}

// end is never repeated: a broker that is told twice to commit delivers twice.
// An Unknown verdict goes to the hooks and not to the broker.
func (t *transactions) end(ctx context.Context, verdict Verdict, info rocketmq.SettleInfo, header remote.EndTransactionHeader) error {
	header.ProducerGroup, header.Topic = t.wireGroup, t.session.Namespace.Wrap(header.Topic)
	switch verdict {
	case Commit:
		info.Action, header.Verdict = rocketmq.SettleCommit, remote.SysTransactionCommit
	case Rollback:
		info.Action, header.Verdict = rocketmq.SettleRollback, remote.SysTransactionRollback
	default:
		info.Action = rocketmq.SettleUnknown
	}
	describe := func() rocketmq.SettleInfo {
		info, bodiless := info, *info.Message
		bodiless.Body = nil
		info.Message, info.Checked = bodiless.Clone(), header.FromCheck
		info.Addr, _ = t.session.SendAddr(header.Broker)
		return info
	}
	return t.sender.Settle(ctx, describe, func() (err error) {
		if info.Action != rocketmq.SettleUnknown {
			_, err = t.session.CallMaster(ctx, header.Broker, remote.Command{Code: remote.EndTransaction, Header: header}, nil)
		}
		return err
	})
}

func (t *transactions) answerCheck(ctx context.Context, broker string, request remote.Command) error {
	if t.check == nil {
		return invalid.Field("CheckTransaction", "a broker asks about a transaction of this Group, and it is not set")
	}
	var asked remote.CheckTransactionHeader
	record, _, err := remote.DecodeRecord(request.Body)
	if err = errors.Join(err, request.Fields.Decode(&asked)); err != nil {
		return session.Undecodable(broker, err)
	}
	half, err := t.session.Decoder.One(&record, broker)
	if err != nil {
		return err
	}
	// While the transaction runs here, a check would find no trace of it and roll
	// it back, or race its verdict. One check at a time is enough, too.
	msg := half.Message // the check may change half
	header := remote.EndTransactionHeader{
		Topic: msg.Topic, Broker: broker,
		QueueOffset: asked.QueueOffset, CommitLogOffset: asked.CommitLogOffset,
		MsgID: msg.ID, TransactionID: asked.TransactionID,
	}
	defer t.track(msg.ID, -1)
	if t.track(msg.ID, +1) > 1 {
		t.latestCopy(header)
		return nil
	}
	verdict := Unknown
	_ = t.session.Guard(func() { verdict = t.check(ctx, half) })
	info := rocketmq.SettleInfo{
		Message: &msg, Region: record.Properties.Get(remote.PropRegion), TraceOff: record.Properties.Get(remote.PropTraceOn) == "false",
	}
	header.FromCheck = true
	return t.end(ctx, verdict, info, header)
}

package consume

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/consume/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/pull"
	"github.com/rocketmqgo/rocketmq-go/internal/tally"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const maxStackDump = 1 << 20

// runningInfo is how the member describes itself to the admin tools, ours and Java's.
func (s server) runningInfo(ctx context.Context, request remote.Command) (remote.RunningInfo, error) {
	var header remote.RunningInfoHeader
	if err := request.Fields.Decode(&header); err != nil {
		return remote.RunningInfo{}, err
	}
	in := s.consumer
	info := remote.RunningInfo{Properties: s.properties(ctx), Queues: remote.QueueMap[remote.QueueInfo]{}, Rates: map[string]remote.TopicRates{}}
	if header.Stack && in.session.Config.AllowStackDump {
		stack := make([]byte, maxStackDump)
		info.Stack = string(stack[:runtime.Stack(stack, true)])
	}
	queues, streams := in.queues.Reports(), in.streams.Status()
	info.Report = s.report(queues, streams)
	tallies := map[string]tally.Tally{}
	for _, q := range queues {
		tallies[q.Queue.Topic] = tallies[q.Queue.Topic].Plus(q.Tally)
		if q.Offset >= 0 && q.RetriesOf == "" {
			info.Queues[s.wireQueue(q.Queue)] = queueInfo(q.Status)
		}
	}
	for _, stream := range streams {
		tallies[stream.Queue.Topic] = tallies[stream.Queue.Topic].Plus(stream.Tally)
	}
	// The admin tool calls members inconsistent unless their versions are equal too.
	for _, sub := range in.config.Member.WireSubscriptions(in.member.Status().Active, 0) {
		rates := tallies[sub.Topic].Rates()
		sub.Topic = in.session.Namespace.Wrap(sub.Topic)
		info.Rates[sub.Topic], info.Subscriptions = rates, append(info.Subscriptions, sub)
	}
	return info, nil
}

// report is what a Snapshot shows, and which messages are settled.
func (s server) report(queues []pull.Report, streams []pop.Status) *remote.MemberReport {
	report := &remote.MemberReport{Idle: remote.ReportText(s.consumer.status(Running).Idle())}
	for _, q := range queues {
		report.Queues = append(report.Queues, remote.QueueReport{
			Queue: s.wireQueue(q.Queue), RetriesOf: q.RetriesOf, State: string(q.State), Problem: errorText(q.Err), LastFailure: errorText(q.LastFailure),
			Buffered: q.Buffered, QueueProgressReport: q.Progress,
		})
	}
	for _, stream := range streams {
		r := remote.QueueReport{
			Queue: s.wireQueue(stream.Queue), State: string(StreamState(stream)), Problem: errorText(stream.Err), LastFailure: errorText(stream.LastFailure),
			Buffered: stream.Unsettled,
		}
		if stream.Oldest.ID = remote.ReportText(stream.Oldest.ID); stream.Oldest.ID != "" {
			r.Unsettled = []remote.Unsettled{stream.Oldest}
		}
		report.Queues = append(report.Queues, r)
	}
	return report
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return remote.ReportText(fmt.Sprint(err)) // which survives a panic in the application's Error method
}

// properties has the names that the Java tools look for.
func (s server) properties(ctx context.Context) map[string]string {
	in := s.consumer
	member, queues := &in.config.Member, &in.config.Pull
	nameServers, _ := in.session.NameServers(ctx) // known, since we found a broker
	properties := map[string]string{
		"PROP_NAMESERVER_ADDR":          strings.Join(nameServers, ";"),
		"PROP_CONSUMEORDERLY":           strconv.FormatBool(queues.Ordered()),
		"PROP_CONSUME_TYPE":             member.ConsumeType(),
		"PROP_CLIENT_VERSION":           "V5_3_3",
		"PROP_CONSUMER_START_TIMESTAMP": strconv.FormatInt(in.began.UnixMilli(), 10),
		"consumerGroup":                 in.session.Namespace.Wrap(member.Group),
		"messageModel":                  member.Model(),
		"consumeFromWhere":              member.From,
		"allowStackDump":                strconv.FormatBool(in.session.Config.AllowStackDump),
		"pullBatchSize":                 strconv.Itoa(queues.PullBatch),
		"pullThresholdForQueue":         strconv.Itoa(queues.QueueLimit),
	}
	if in.pool != nil {
		_, limit := in.pool.Load()
		properties["PROP_THREADPOOL_CORE_SIZE"] = strconv.Itoa(limit)
	}
	return properties
}

func queueInfo(q pull.Status) remote.QueueInfo {
	millis := func(t time.Time) int64 { return max(t.UnixMilli(), 0) }
	info := remote.QueueInfo{
		CommitOffset: q.Offset, CachedCount: q.Buffered, CachedMiB: q.Bytes >> 20, Dropped: q.State == pull.HandingOver,
		Locked: q.Locked, LastLock: millis(q.LastLock), LastPull: millis(q.LastPull), LastConsume: millis(q.LastConsume),
	}
	if q.Buffered > 0 {
		info.CachedMinOffset, info.CachedMaxOffset = q.Offset, q.LastBuffered
	}
	return info
}

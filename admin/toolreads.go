package admin

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/revive"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// A broker counts every pull in its consume rate, those by which tools browse too. It also
// counts each group's pulls of each topic, so the tools' share can be taken out, at one request for each topic.
const (
	// maxToolTopics is about how many topics one node is asked about.
	maxToolTopics = 128

	// toolReadMemory outlasts the minute that a rate covers, and the 10 s between a broker's samples.
	toolReadMemory = 90 * time.Second
)

// toolReads remembers which topics an Admin has pulled from lately.
type toolReads struct {
	mu   sync.Mutex
	last map[string]time.Time // by wire name
}

// noteRead is called before a pull as [names.ToolsGroup].
func (a *brokerClient) noteRead(topic string) {
	t := &a.toolReads
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last == nil {
		t.last = map[string]time.Time{}
	}
	t.last[a.namespace.Wrap(topic)] = time.Now()
	if len(t.last) > maxToolTopics {
		delete(t.last, slices.MinFunc(sortedKeys(t.last), func(x, y string) int { return t.last[x].Compare(t.last[y]) }))
	}
}

func (t *toolReads) recent() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.last, func(_ string, at time.Time) bool { return time.Since(at) > toolReadMemory })
	return sortedKeys(t.last)
}

// toolTopics returns the wire names of the topics that tools may have read on a node. Only
// while the topics are few does that include those which another process, such as a console, has browsed.
func (a *brokerClient) toolTopics(ctx context.Context, n node) []string {
	topics := append(a.toolReads.recent(), names.TimerTopic, revive.Topic(n.cluster))
	all, _ := a.session.Topics(ctx, remote.Command{Code: remote.GetTopicList}) // the rate can do without
	if all = slices.DeleteFunc(all, names.IsRetry); len(all) <= maxToolTopics {
		topics = append(topics, all...)
	}
	return sortedSet(topics)
}

// consumeRate is what a node has served to consumers, without what it has served to tools.
func (a *brokerClient) consumeRate(ctx context.Context, n node) (float64, error) {
	served, err := a.lastMinute(ctx, n, counter{Name: "BROKER_GET_NUMS", Key: n.cluster})
	if err != nil || served.Sum <= 0 {
		return served.TPS, err
	}
	var r round
	consumed := served.Sum
	err = forAll(ctx, a.toolTopics(ctx, n), func(ctx context.Context, topic string) error {
		read, err := a.lastMinute(ctx, n, counter{Name: groupGets, Key: topic + "@" + names.ToolsGroup})
		r.collect(func() { consumed -= max(read.Sum, 0) })
		return err
	})
	// It goes by the sums, since a counter that is younger than a minute has its rate over a shorter time.
	return served.TPS * float64(min(max(consumed, 0), served.Sum)) / float64(served.Sum), err
}

package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/clientid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Member is a consumer that is connected to the brokers.
type Member struct {
	ClientID string `json:"clientID"`
	Addr     string `json:"addr"`
	Language string `json:"language"`

	// Subscriptions and Queues are what the member itself says. If it did not
	// answer they are empty, and Silence says why.
	Subscriptions []Subscription   `json:"subscriptions"`
	Queues        []rocketmq.Queue `json:"queues"`
	Silence       string           `json:"silence,omitempty"`

	// Rates is nil if the member did not answer or reports none, as pull consumers of other clients do.
	Rates *Rates `json:"rates,omitempty"`

	// Reports is sorted. Idle says why a member of ours has no queue.
	Reports []QueueReport `json:"reports"`
	Idle    string        `json:"idle,omitempty"`

	through node // a broker that can reach it
}

// Subscription is a filter on a topic.
type Subscription struct {
	Topic string `json:"topic"`
	Type  string `json:"type"` // TAG or SQL92

	// Expression has its tags sorted, so that equal filters compare equal. "*" is everything.
	Expression string `json:"expression"`
}

// String returns the topic and, in brackets, any filter.
func (s Subscription) String() string {
	if s.Expression == "*" {
		return s.Topic
	}
	return s.Topic + " [" + s.Expression + "]"
}

// withSubscription adds s to a sorted set. Every push consumer has its retry topic, so that is left out.
func withSubscription(set []Subscription, s remote.Subscription) []Subscription {
	added := Subscription{Topic: s.Topic, Type: cmp.Or(s.ExpressionType, remote.ExpressionTag), Expression: strings.TrimSpace(s.Expression)}
	if added.Type == remote.ExpressionTag {
		var tags []string
		for tag := range strings.SplitSeq(s.Expression, "||") {
			if tag = strings.TrimSpace(tag); tag != "" {
				tags = append(tags, tag)
			}
		}
		added.Expression = cmp.Or(strings.Join(sortedSet(tags), " || "), "*")
	}
	if names.IsRetry(s.Topic) || slices.Contains(set, added) {
		return set
	}
	set = append(set, added)
	slices.SortFunc(set, func(x, y Subscription) int { return strings.Compare(x.String(), y.String()) })
	return set
}

func (g *Group) addLive(n node, live remote.ConsumerConnections) {
	g.Broadcasting = g.Broadcasting || live.Model == remote.ModelBroadcasting
	g.Pop = g.Pop || live.ConsumeType == remote.ConsumePop
	for _, s := range live.Subscriptions {
		g.Subscriptions = withSubscription(g.Subscriptions, s)
	}
	for _, c := range live.Connections {
		i, known := slices.BinarySearchFunc(g.Members, c.ClientID, func(m Member, id string) int { return strings.Compare(m.ClientID, id) })
		if !known {
			g.Members = slices.Insert(g.Members, i, Member{ClientID: c.ClientID, Addr: c.Addr, Language: c.Language, through: n})
		}
	}
}

// askMembers has each member describe itself, since brokers keep only one
// filter for a whole group. Silent members share one timeout.
func (a *brokerClient) askMembers(ctx context.Context, groups map[string]*Group) {
	type question struct {
		group  string
		member *Member
	}
	var questions []question
	for _, g := range groups {
		for i := range g.Members {
			g.Members[i].Silence = "there was no time left to ask it"
			questions = append(questions, question{g.Name, &g.Members[i]})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, a.session.Config.RequestTimeout)
	defer cancel()
	_ = forAll(ctx, questions, func(ctx context.Context, q question) error {
		a.askMember(ctx, q.group, q.member)
		return nil
	})
	for _, g := range groups {
		for _, m := range g.Members {
			g.Rates = g.Rates.plus(m.Rates)
		}
	}
}

func (a *brokerClient) askMember(ctx context.Context, group string, m *Member) {
	var info remote.RunningInfo
	header := remote.RunningInfoHeader{Group: a.namespace.Wrap(group), ClientID: m.ClientID}
	if err := a.ask(ctx, m.through, remote.GetRunningInfo, header, &info); err != nil {
		m.Silence = err.Error()
		return
	}
	m.Silence = ""
	for _, s := range info.Subscriptions {
		s.Topic = a.namespace.Strip(s.Topic)
		m.Subscriptions = withSubscription(m.Subscriptions, s)
	}
	for q, state := range info.Queues {
		if !state.Dropped {
			m.Queues = append(m.Queues, a.queue(q))
		}
	}
	slices.SortFunc(m.Queues, rocketmq.Queue.Compare)
	m.Rates, m.Reports = ratesOf(&info), a.queueReports(&info)
	if info.Report != nil {
		m.Idle = remote.ReportText(info.Report.Idle)
	}
}

// disagree allows for different topics among members that share each topic only with its subscribers.
func disagree(members []Member) bool {
	heard := slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return m.Silence != "" })
	if slices.ContainsFunc(members, func(m Member) bool { return !clientid.Parse(m.ClientID).ReadsDescriptions }) {
		return slices.ContainsFunc(heard, func(m Member) bool { return !slices.Equal(m.Subscriptions, heard[0].Subscriptions) })
	}
	filters := map[string]Subscription{}
	for _, m := range heard {
		for _, s := range m.Subscriptions {
			if other, shared := filters[s.Topic]; shared && other != s {
				return true
			}
			filters[s.Topic] = s
		}
	}
	return false
}

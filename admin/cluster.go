package admin

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Broker is a master and its slaves.
type Broker struct {
	Cluster    string  `json:"cluster"`
	Name       string  `json:"name"`
	ProduceTPS float64 `json:"produceTPS"`
	ConsumeTPS float64 `json:"consumeTPS"` // reads from its slaves included, and those of admin tools left out
	Nodes      []Node  `json:"nodes"`      // the master first

	// Drained says that it is closed to sends, as after [Admin.PlanDrain]. It is
	// the state of its master or, if that does not answer, of a slave.
	Drained bool `json:"drained"`
}

// Node is one broker process.
type Node struct {
	ID   int64  `json:"id"` // 0 is the master
	Addr string `json:"addr"`

	// Up says that it answered. If not, the fields below are zero.
	Up         bool      `json:"up"`
	Drained    bool      `json:"drained"`
	Version    string    `json:"version,omitempty"`
	Started    time.Time `json:"started,omitzero"`
	ProduceTPS float64   `json:"produceTPS"`
	ConsumeTPS float64   `json:"consumeTPS"`

	// Each node counts from its own start, so a master's and a slave's differ
	// without a message being missing.
	StoredSinceStart int64 `json:"storedSinceStart"`
	ServedSinceStart int64 `json:"servedSinceStart"`

	OldestMessage time.Time `json:"oldestMessage,omitzero"`
	DiskUsed      float64   `json:"diskUsed"` // of the commit log's disk, from 0 to 1
}

// clusterAdmin describes the brokers.
type clusterAdmin struct {
	*brokerClient
}

// Role returns "master", or "slave" and the id.
func (n Node) Role() string {
	if n.ID == remote.MasterID {
		return "master"
	}
	return "slave " + strconv.FormatInt(n.ID, 10)
}

// Brokers describes every broker that is registered with the name servers, by name.
func (a *clusterAdmin) Brokers(ctx context.Context) ([]Broker, error) {
	defer a.running()()
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return nil, err
	}
	var r round
	answers := map[node]Node{}
	r.each(all, func(n node) error {
		described, err := a.describeNode(ctx, n)
		r.collect(func() { answers[n] = described })
		return err
	})

	var brokers []Broker
	for _, n := range all {
		if n.id == remote.MasterID {
			brokers = append(brokers, Broker{Cluster: n.cluster, Name: n.broker, ProduceTPS: answers[n].ProduceTPS})
		}
		described, b := answers[n], &brokers[len(brokers)-1]
		described.ID, described.Addr = n.id, n.addr
		if !slices.ContainsFunc(b.Nodes, func(earlier Node) bool { return earlier.Up }) {
			b.Drained = described.Drained
		}
		b.ConsumeTPS += described.ConsumeTPS
		b.Nodes = append(b.Nodes, described)
	}
	return brokers, r.err()
}

func (a *clusterAdmin) describeNode(ctx context.Context, n node) (Node, error) {
	var info remote.RuntimeInfo
	if err := a.ask(ctx, n, remote.GetBrokerRuntimeInfo, nil, &info); err != nil {
		return Node{}, err
	}
	// The keys vary with the release and the store. One that is missing, or is no figure, reads as 0.
	number := func(key string) float64 {
		if value, _ := strconv.ParseFloat(info.Table[key], 64); 0 <= value && value < 1<<63 {
			return value
		}
		return 0
	}
	described := Node{
		Up:               true,
		Version:          strings.ReplaceAll(strings.TrimPrefix(info.Table["brokerVersionDesc"], "V"), "_", "."),
		Started:          knownTime(int64(number("bootTimestamp"))),
		StoredSinceStart: int64(number("msgPutTotalTodayNow")),
		ServedSinceStart: int64(number("msgGetTotalTodayNow")),
		OldestMessage:    knownTime(int64(number("earliestMessageTimeStamp"))),
		DiskUsed:         min(number("commitLogDiskRatio"), 1),
	}
	settings, err := a.brokerSettings(ctx, n)
	if err != nil {
		return Node{}, err
	}
	described.Drained = permissionOf(settings)&remote.PermWrite == 0
	if described.ProduceTPS, err = a.rate(ctx, n, counter{Name: "BROKER_PUT_NUMS", Key: n.cluster}); err != nil {
		return Node{}, err
	}
	if described.ConsumeTPS, err = a.consumeRate(ctx, n); err != nil {
		return Node{}, err
	}
	return described, nil
}

// permissionSetting is the broker setting that limits the permission of all its topics.
const permissionSetting = "brokerPermission"

func permissionOf(settings map[string]string) int {
	if permission, err := strconv.Atoi(settings[permissionSetting]); err == nil {
		return permission
	}
	return remote.PermRead | remote.PermWrite
}

package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/route"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// requestsAtOnce is how many requests one call has in flight to a node.
const requestsAtOnce = 16

// ErrIncomplete is the cause, in a [*NodesError], for a node that answered and yet
// left something out of a listing. The error says what, and also matches [ErrPartial].
var ErrIncomplete = errors.New("rocketmq: not everything is listed")

// Result is one node's part in a call.
type Result struct {
	Node string // such as "broker-a", "broker-a slave 1" or "name server"
	Addr string // empty for a master that is not registered
	Err  error  // nil if it succeeded

	// Existed says that the topic or group to create was there before.
	Existed bool

	Note string // what it did, if that is not plain from the call: "created", "it exists; nothing changed"
}

// NodesError is the error of a call in which nodes failed. errors.Is and
// errors.As look at the cause of each failure.
type NodesError struct {
	Failed  []Result
	Partial bool // other nodes succeeded
}

func (e *NodesError) Error() string {
	causes := make([]string, len(e.Failed))
	for i, r := range e.Failed {
		causes[i] = r.Node + ": " + strings.TrimPrefix(r.Err.Error(), "rocketmq: ")
	}
	if e.Partial {
		return ErrPartial.Error() + ": " + strings.Join(causes, "; ")
	}
	return "rocketmq: " + strings.Join(causes, "; ")
}

// Is matches [ErrPartial] if some nodes succeeded.
func (e *NodesError) Is(target error) bool { return target == ErrPartial && e.Partial }

func (e *NodesError) Unwrap() []error {
	causes := make([]error, len(e.Failed))
	for i, r := range e.Failed {
		causes[i] = r.Err
	}
	return causes
}

// node is a master, a slave or a name server.
type node struct {
	cluster, broker string
	id              int64
	addr            string
}

func (n node) String() string {
	if n.id == remote.MasterID {
		return n.broker
	}
	return fmt.Sprintf("%s slave %d", n.broker, n.id)
}

// nodes are sorted by broker and id. Every broker has its master among them,
// with no address if only its slaves are registered.
type nodes []node

func (a *brokerClient) nodesOf(brokers []remote.BrokerData) (all nodes) {
	for _, b := range brokers {
		if a.cluster != "" && b.Cluster != a.cluster {
			continue
		}
		all = append(all, node{b.Cluster, b.Name, remote.MasterID, b.Addrs[remote.MasterID]})
		for id, addr := range b.Addrs {
			if id != remote.MasterID {
				all = append(all, node{b.Cluster, b.Name, id, addr})
			}
		}
	}
	slices.SortFunc(all, func(x, y node) int { return cmp.Or(cmp.Compare(x.broker, y.broker), cmp.Compare(x.id, y.id)) })
	return all
}

func (all nodes) where(keep func(node) bool) nodes {
	return slices.DeleteFunc(slices.Clone(all), func(n node) bool { return !keep(n) })
}

func (all nodes) masters() nodes {
	return all.where(func(n node) bool { return n.id == remote.MasterID })
}

// readers has one node of each broker: its master or, failing that, a slave.
func (all nodes) readers() nodes {
	return slices.CompactFunc(all.where(func(n node) bool { return n.addr != "" }), func(x, y node) bool { return x.broker == y.broker })
}

func (a *brokerClient) clusterNodes(ctx context.Context) (nodes, error) {
	info, err := a.session.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	all := a.nodesOf(slices.Collect(maps.Values(info.Brokers)))
	switch {
	case len(all) > 0:
		return all, nil
	case len(info.Brokers) > 0:
		return nil, invalid.Fieldf("Cluster", "there is no %q, only %q", a.cluster, slices.Sorted(maps.Keys(info.Clusters)))
	default:
		return nil, fmt.Errorf("%w: no broker has registered with the name server", rocketmq.ErrBrokerUnavailable)
	}
}

func (a *brokerClient) topicNodes(ctx context.Context, topic string) (nodes, *route.Route, error) {
	if err := required("Topic", topic); err != nil {
		return nil, nil, err
	}
	r, err := a.session.LookUp(ctx, topic)
	if isCode(err, remote.TopicNotExist) {
		return nil, nil, fmt.Errorf("%w: %q", rocketmq.ErrTopicNotFound, topic)
	}
	if err != nil {
		return nil, nil, err
	}
	all := a.nodesOf(r.Brokers)
	if len(all) == 0 {
		return nil, nil, fmt.Errorf("%w: %q, in the cluster %q", rocketmq.ErrTopicNotFound, topic, a.cluster)
	}
	return all, r, nil
}

// round is the requests of one call. A node that has failed is asked nothing
// more, so that a silent one costs a single timeout.
type round struct {
	mu      sync.Mutex // also for what the tasks collect
	order   nodes
	results map[node]error
	remarks map[node]string
	had     nodes    // that had what was to be created
	gaps    []Result // what nodes have left out of a listing
}

// each runs task for all the nodes at once.
func (r *round) each(all nodes, task func(n node) error) {
	var tasks sync.WaitGroup
	for _, n := range all {
		if r.note(n, nil) != nil {
			continue
		}
		if n.addr == "" {
			_ = r.note(n, fmt.Errorf("%w: only its slaves are registered", rocketmq.ErrBrokerUnavailable))
			continue
		}
		tasks.Go(func() { _ = r.note(n, task(n)) })
	}
	tasks.Wait()
}

// note records an outcome, and returns the node's first failure.
func (r *round) note(n node, err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.results == nil {
		r.results = map[node]error{}
	}
	if _, known := r.results[n]; !known {
		r.order = append(r.order, n)
	}
	r.results[n] = cmp.Or(r.results[n], err)
	return r.results[n]
}

// remark sets the Note of a node's result.
func (r *round) remark(n node, text string) {
	r.collect(func() {
		if r.remarks == nil {
			r.remarks = map[node]string{}
		}
		r.remarks[n] = text
	})
}

// leaveOut records that a listing lacks something of a node. Unlike a failure, that does not stop its other requests.
func (r *round) leaveOut(n node, what string) {
	gap := Result{Node: n.String(), Addr: n.addr, Err: fmt.Errorf("%w: %s", ErrIncomplete, what)}
	r.collect(func() {
		if !slices.ContainsFunc(r.gaps, func(known Result) bool { return compareResults(known, gap) == 0 }) {
			r.gaps = append(r.gaps, gap)
		}
	})
}

func compareResults(x, y Result) int {
	return cmp.Or(cmp.Compare(x.Node, y.Node), cmp.Compare(x.Err.Error(), y.Err.Error()))
}

// noteSlaves records that the slaves which answered in their masters' place may be behind.
func (r *round) noteSlaves(readers nodes) {
	for _, n := range readers {
		if n.id != remote.MasterID && r.note(n, nil) == nil {
			r.leaveOut(n, "its master is away, and may have newer messages")
		}
	}
}

// existed notes that a node had what was to be created. A later remark may say more.
func (r *round) existed(n node) {
	r.collect(func() { r.had = append(r.had, n) })
	r.remark(n, "it exists; nothing changed")
}

func (r *round) collect(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *round) outcome() (results []Result, err error) {
	var failed []Result
	for _, n := range r.order {
		result := Result{Node: n.String(), Addr: n.addr, Err: r.results[n], Existed: slices.Contains(r.had, n), Note: r.remarks[n]}
		if results = append(results, result); result.Err != nil {
			failed = append(failed, result)
		}
	}
	if len(failed)+len(r.gaps) > 0 {
		err = &NodesError{Failed: append(failed, slices.SortedFunc(slices.Values(r.gaps), compareResults)...), Partial: len(failed) < len(results)}
	}
	return results, err
}

func (r *round) err() error {
	_, err := r.outcome()
	return err
}

// forAll runs task for the items, a few at a time, until one fails.
func forAll[T any](ctx context.Context, items []T, task func(ctx context.Context, item T) error) error {
	tasks, running := errgroup.WithContext(ctx)
	tasks.SetLimit(requestsAtOnce)
	for _, item := range items {
		if running.Err() == nil {
			tasks.Go(func() error { return task(running, item) })
		}
	}
	return cmp.Or(tasks.Wait(), ctx.Err())
}

// missing returns the error for a thing that no node had. If some did not
// answer, they may have it, and their failure is the error.
func (r *round) missing(notFound error) error {
	if failure, failed := errors.AsType[*NodesError](r.err()); failed {
		return &NodesError{Failed: failure.Failed}
	}
	return notFound
}

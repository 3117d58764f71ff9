package realcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Election is the way in which a replica group chooses its master.
type Election int

const (
	// Controller is a pair of RocketMQ 5 brokers, with the controller inside the first name server.
	Controller Election = iota + 1
	// DLedger is three brokers that elect a leader among themselves.
	DLedger
)

// GroupName is the broker name that the members of a replica group share.
// Their nodes are called "broker-a-1", "broker-a-2" and so on.
const GroupName = "broker-a"

// Requests that only a controller or a DLedger port understands.
const (
	electMaster        = 1002
	getSyncStateSet    = 1004
	getControllerState = 1005
	getDLedgerState    = 50000
	transferLeadership = 51005
)

func (e Election) members() (brokers []Broker) {
	for i := range map[Election]int{Controller: 2, DLedger: 3}[e] {
		brokers = append(brokers, Broker{Name: GroupName, replica: i + 1})
	}
	return brokers
}

// A ReplicaGroup is the brokers that [Config.Election] adds to a cluster.
type ReplicaGroup struct {
	cluster  *Cluster
	election Election
}

// ReplicaGroup returns the group of a cluster that has a [Config.Election].
func (c *Cluster) ReplicaGroup() ReplicaGroup { return ReplicaGroup{c, c.config.Election} }

// Members returns the names of the group's nodes.
func (g ReplicaGroup) Members() (names []string) {
	for _, n := range g.cluster.brokers {
		names = append(names, n.name)
	}
	return names
}

// Election returns how the group chooses its master.
func (g ReplicaGroup) Election() Election { return g.election }

// controller is the node that runs the controller. Like a DLedger member, it
// has no other use for its replication port, and takes the election's requests there.
func (g ReplicaGroup) controller() *node { return g.cluster.nameServers[0] }

func dledgerID(n *node) string { return "n" + strconv.Itoa(n.broker.replica) }

// properties are what a node needs in its configuration file to play its part in the group.
func (g ReplicaGroup) properties(n *node) map[string]string {
	switch {
	case g.election == Controller && n == g.controller():
		return map[string]string{
			"enableControllerInNamesrv": "true",
			"controllerDLegerGroup":     "controllers",
			"controllerDLegerSelfId":    "n0",
			"controllerDLegerPeers":     "n0-" + n.replicationAddr(),
			"controllerStorePath":       filepath.ToSlash(filepath.Join(n.dir, "controller")),
			"mappedFileSize":            "67108864",
		}
	case g.election == Controller && n.broker != nil:
		return map[string]string{
			"enableControllerMode": "true",
			"controllerAddr":       g.controller().replicationAddr(),
			"brokerId":             "-1",
			"brokerRole":           string(Slave),
			"allAckInSyncStateSet": "true", // or a master acknowledges without waiting for its slave
		}
	case g.election == DLedger && n.broker != nil:
		var peers []string
		for _, peer := range g.cluster.brokers {
			peers = append(peers, dledgerID(peer)+"-"+peer.replicationAddr())
		}
		return map[string]string{
			"enableDLegerCommitLog": "true",
			"dLegerGroup":           GroupName,
			"dLegerSelfId":          dledgerID(n),
			"dLegerPeers":           strings.Join(peers, ";"),
		}
	}
	return nil
}

// prepareDLedgerRestart does what an operator must before a killed member starts again.
func (g ReplicaGroup) prepareDLedgerRestart(n *node) error {
	// With this file, 5.5.1 puts the uncommitted end of its log in its queues. The new leader
	// then overwrites that end, and the queues keep pointing into the middle of other records.
	if err := os.RemoveAll(filepath.Join(n.dir, "store", "abort")); err != nil {
		return err
	}
	// A member can save its settings halfway through a change of role, and would then refuse to start with them.
	return writeFiles(n.dir, map[string]string{nodeConf: formatProperties(g.cluster.brokerProperties(*n.broker, n))})
}

// start launches the cluster's servers and waits for a master.
func (g ReplicaGroup) start(ctx context.Context) error {
	c := g.cluster
	if g.election == DLedger {
		if err := c.boot(ctx, slices.Concat(c.nameServers, c.brokers)...); err != nil {
			return err
		}
		return g.AwaitInSync(ctx)
	}
	if err := c.boot(ctx, c.nameServers...); err != nil {
		return err
	}
	err := g.controller().await(ctx, func(ctx context.Context) error {
		state, err := g.askController(ctx, remote.Command{Code: getControllerState})
		if err == nil && state.Fields.Get("isLeader") != "true" {
			err = errors.New("the controller does not lead yet")
		}
		return err
	})
	if err != nil {
		return err
	}
	// One after the other, since the controller numbers them as they come.
	for _, n := range c.brokers {
		if err := c.Restart(ctx, n.name); err != nil {
			return err
		}
	}
	return g.AwaitInSync(ctx)
}

// Master returns the node that the first name server shows as the group's master, or "".
func (g ReplicaGroup) Master(ctx context.Context) (string, error) {
	body, err := g.cluster.ask(ctx, g.cluster.nameServers[0], remote.Command{Code: remote.GetClusterInfo})
	if err != nil {
		return "", err
	}
	var info remote.ClusterInfo
	err = remote.Unmarshal(body, &info)
	for _, n := range g.cluster.brokers {
		if n.addr() == info.Brokers[GroupName].Addrs[remote.MasterID] {
			return n.name, nil
		}
	}
	return "", err
}

// AwaitInSync waits until the name server lists a master, and every running member could take its place.
func (g ReplicaGroup) AwaitInSync(ctx context.Context) error {
	c := g.cluster
	var registered time.Time
	return c.nameServers[0].await(ctx, func(ctx context.Context) error {
		name, err := g.Master(ctx)
		master := c.nodes[name]
		if master == nil || !master.running() {
			return cmp.Or(err, errors.New("the group has no master"))
		}
		for _, n := range c.brokers {
			if !n.running() {
				continue
			}
			if err := g.checkFollows(ctx, n, master); err != nil {
				// A slave learns where to replicate from when it registers, which can be 30 s away.
				if g.election == Controller && time.Since(registered) > 2*time.Second {
					registered, err = time.Now(), errors.Join(err, c.Register(ctx, n.name))
				}
				return err
			}
		}
		return nil
	})
}

func (g ReplicaGroup) checkFollows(ctx context.Context, n, master *node) error {
	if g.election == DLedger {
		state, err := g.askDLedger(ctx, n, getDLedgerState, dledgerMessage{})
		if err == nil && state.LeaderID != dledgerID(master) {
			err = fmt.Errorf("%s follows %q", n.name, state.LeaderID)
		}
		return err
	}
	reply, err := g.askController(ctx, remote.Command{Code: getSyncStateSet, Fields: remote.Fields{}.With("brokerName", GroupName)})
	if err != nil {
		return err
	}
	var set struct {
		IDs []int `json:"syncStateSet"`
	}
	if err := remote.Unmarshal(reply.Body, &set); err != nil {
		return err
	}
	if reply.Fields.Get("masterAddress") != master.addr() || !slices.Contains(set.IDs, n.broker.replica) {
		return fmt.Errorf("%s is not in sync with %s", n.name, master.name)
	}
	return nil
}

// SwitchOver asks for a planned change of master, as an operator would. The route follows a little later.
func (g ReplicaGroup) SwitchOver(ctx context.Context, from, to string) error {
	old, err := g.cluster.node(from)
	if err != nil {
		return err
	}
	next, err := g.cluster.node(to)
	if err != nil {
		return err
	}
	if g.election == Controller {
		_, err := g.askController(ctx, remote.Command{Code: electMaster, Fields: remote.Fields{}.
			With("clusterName", ClusterName).With("brokerName", GroupName).With("brokerId", strconv.Itoa(next.broker.replica)).
			With("designateElect", "true").With("invokeTime", strconv.FormatInt(time.Now().UnixMilli(), 10))})
		return err
	}
	// The request must name the current term, which no reply tells. Each election adds only a few.
	const wrongTerm, lastTerm = 407, 1000
	for term := int64(1); ; term++ {
		reply, err := g.askDLedger(ctx, old, transferLeadership, dledgerMessage{Term: term, From: dledgerID(old), To: dledgerID(next)})
		if reply.Code != wrongTerm || term == lastTerm {
			return err
		}
	}
}

// dledgerMessage has the fields that we need of DLedger's requests and replies.
type dledgerMessage struct {
	Group    string `json:"group"`
	Receiver string `json:"remoteId"`
	Code     int    `json:"code,omitempty"`
	Term     int64  `json:"term"`
	LeaderID string `json:"leaderId,omitempty"`
	From     string `json:"transferId,omitempty"`
	To       string `json:"transfereeId,omitempty"`
}

func (g ReplicaGroup) askDLedger(ctx context.Context, n *node, code int, request dledgerMessage) (reply dledgerMessage, err error) {
	request.Group, request.Receiver = GroupName, dledgerID(n)
	response, err := g.cluster.callAddr(ctx, n.replicationAddr(), remote.Command{Code: code, Body: remote.Marshal(request)})
	if err != nil {
		return reply, err
	}
	const success = 200
	if err = remote.Unmarshal(response.Body, &reply); err == nil && reply.Code != success {
		err = fmt.Errorf("%s answered DLedger request %d with %s", n.name, code, response.Body)
	}
	return reply, err
}

func (g ReplicaGroup) askController(ctx context.Context, request remote.Command) (remote.Command, error) {
	response, err := g.cluster.callAddr(ctx, g.controller().replicationAddr(), request)
	if err == nil {
		err = refusal(g.controller(), request, response)
	}
	return response, err
}

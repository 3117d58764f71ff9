package suite_test

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// ownCluster is for the tests that drain or reconfigure brokers, or manage users. On real brokers they share one, in turn.
var ownCluster = testcluster.Spec{Secure: true, TwoMasters: true}

func onOwnCluster(t *testing.T, queues int, test func(t *testing.T, d *desk)) {
	testcluster.Run(t, ownCluster, func(t *testing.T, c *testcluster.Cluster) {
		skipIf(t, c, notImitated)
		test(t, newDesk(t, c, queues))
	})
}

// secureShell runs the command as the administrator of a Secure cluster.
func secureShell(t *testing.T, d *desk) shell {
	cc := d.AdminConfig()
	keys, err := cc.Credentials.Credentials(d.ctx)
	d.must(err)
	key, err := x509.MarshalPKCS8PrivateKey(cc.TLS.Certificates[0].PrivateKey)
	d.must(err)
	pemFile := func(kind string, der []byte) string {
		return tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return shell{t: t}.with(
		"NAMESRV_ADDR="+cc.NamesrvAddr, "ROCKETMQ_ACCESS_KEY="+keys.AccessKey, "ROCKETMQ_SECRET_KEY="+keys.SecretKey+"\r\n",
		"ROCKETMQ_TLS_CA="+tempFile(t, d.AuthorityPEM()), "ROCKETMQ_TLS_CERT="+pemFile("CERTIFICATE", cc.TLS.Certificates[0].Certificate[0]), "ROCKETMQ_TLS_KEY="+pemFile("PRIVATE KEY", key),
	)
}

// planned fails the test unless a plan was made.
func (d *desk) planned(plan *admin.Plan, err error) *admin.Plan {
	d.t.Helper()
	d.must(err)
	return plan
}

// apply makes a change that must succeed on every node.
func (d *desk) apply(plan *admin.Plan, err error) *admin.Plan {
	d.t.Helper()
	d.must(err)
	_, err = d.admin.Apply(d.ctx, plan)
	d.must(err)
	return plan
}

// wantChanges compares a plan with lines of the form "node: setting old > new".
func (d *desk) wantChanges(plan *admin.Plan, want ...string) {
	d.t.Helper()
	var got []string
	for _, n := range plan.Nodes {
		for _, c := range n.Changes {
			got = append(got, fmt.Sprintf("%s: %s %s > %s", n.Node, c.Setting, c.Old, c.New))
		}
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") || plan.Empty() != (len(want) == 0) {
		d.t.Errorf("the plan is %q, want %q", got, want)
	}
}

func (d *desk) wantWarning(plan *admin.Plan, text string) {
	d.t.Helper()
	if !strings.Contains(strings.Join(plan.Warnings, "\n"), text) {
		d.t.Errorf("no warning says %q: %q", text, plan.Warnings)
	}
}

// refusal returns a check that a plan is refused as invalid, for a reason that has text in it.
func (d *desk) refusal(text string) func(*admin.Plan, error) {
	return func(plan *admin.Plan, err error) {
		d.t.Helper()
		if plan != nil || !errors.Is(err, rocketmq.ErrInvalid) || !strings.Contains(err.Error(), text) {
			d.t.Errorf("got %+v and %v, want a refusal with %q", plan, err, text)
		}
	}
}

// routedPermission is what a name server says of the topic on a broker.
func (d *desk) routedPermission(nameServer, topic, broker string) int {
	d.t.Helper()
	var route remote.TopicRoute
	d.must(remote.Unmarshal(d.Call(nameServer, remote.Command{Code: remote.GetRoute, Header: remote.TopicHeader{Topic: topic}}).Body, &route))
	for _, share := range route.Queues {
		if share.Broker == broker {
			return share.Perm
		}
	}
	return -1
}

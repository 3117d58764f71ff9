package suite_test

import (
	"testing"

	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
)

// A limit is something that some clusters lack, whatever the client does. docs/compatibility.md lists them.
type limit struct {
	holds  func(*testcluster.Cluster) bool
	reason string
}

func onProxy(reason string) limit { return limit{(*testcluster.Cluster).IsProxy, reason} }

var (
	notImitated = limit{
		func(c *testcluster.Cluster) bool { return c.Is510() || c.IsProxy() },
		"the embedded broker imitates neither 5.1.0 nor the proxy",
	}
	noRecall     = limit{(*testcluster.Cluster).Is510, "5.1.0 cannot recall a message"}
	hiddenTimers = limit{(*testcluster.Cluster).Is510, "5.1.0 lets nobody read its timers, among which are POP's leases"}
	roughSearch  = limit{(*testcluster.Cluster).Is510, "on 5.1.0 it takes pulls to find an offset by time"}

	hiddenMembers       = onProxy("brokers do not know the members behind a proxy")
	verdictsAwaitACheck = onProxy("a proxy passes on a verdict only in answer to a check")
	noReplies           = onProxy("a proxy carries no replies to requests")
	noVIPPort           = onProxy("a proxy has no VIP port")
	noAutoCreation      = onProxy("a proxy refuses a send to a topic that does not exist")
	noFilterCheck       = onProxy("a proxy approves of every SQL92 filter")
	noCheckBeforeASend  = onProxy("a proxy takes checks for a restarted group only once that has sent a transaction")
	typedTopics         = onProxy("a proxy refuses a plain message to a FIFO topic")
	ownTraceSwitch      = onProxy("a proxy puts its own trace switch in place of the broker's")
	noStaticTopics      = onProxy("a proxy's routes have no logical queues")
	checksLookUps       = onProxy("a proxy denies a look-up of a topic that the user has no right to")
	noMarker            = onProxy("behind a proxy a group has no marker until it has had a retry")
	oneAddress          = onProxy("behind a proxy all brokers have one address")
)

// skipIf ends a test that needs what the cluster lacks.
func skipIf(t *testing.T, c *testcluster.Cluster, limits ...limit) {
	t.Helper()
	for _, l := range limits {
		if l.holds(c) {
			t.Skip("not applicable: " + l.reason)
		}
	}
}

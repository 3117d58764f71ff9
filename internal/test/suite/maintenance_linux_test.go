package suite_test

import (
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestMaintenanceAsksForAPasswordOnATerminal(t *testing.T) {
	spec := ownCluster
	spec.Sockets = true
	testcluster.Run(t, spec, func(t *testing.T, c *testcluster.Cluster) {
		skipIf(t, c, notImitated)
		d := newDesk(t, c, 1)
		sh, user := secureShell(t, d), remote.Keys{AccessKey: c.Name("user"), SecretKey: "typed-secret"}
		sh.stdin = typed(t, "typed-secret\nmistyped\n")
		sh.exits(2, "user", "create", user.AccessKey)

		sh.stdin = typed(t, "typed-secret\ntyped-secret\ny\n")
		stdout, stderr := sh.exits(0, "user", "create", user.AccessKey)
		if sh.shows(stderr, "New password:", "Again:", "[y/N]"); strings.Contains(stdout+stderr, user.SecretKey) {
			t.Error("the password was printed")
		}
		d.apply(d.admin.PlanGrant(d.ctx, user.AccessKey, aclRule("Topic:"+d.topic, "Pub")))
		d.wantSends(user, d.topic, true)
	})
}

package suite_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testcluster"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func aclRule(resource string, actions ...string) admin.Rule {
	return admin.Rule{Resource: resource, Actions: actions}
}

// shareUsers reports whether the brokers have one file of users. The first writes it, and the others read it again within 5 s.
func (d *desk) shareUsers() bool { return d.IsReal() && d.Is4x() }

// wantSends waits until every broker takes the user's sends, or none. Of brokers that share their users it asks only the first.
func (d *desk) wantSends(user remote.Keys, topic string, want bool) {
	d.t.Helper()
	brokers := d.Brokers()
	if d.shareUsers() {
		brokers = brokers[:1]
	}
	for _, broker := range brokers {
		d.Eventually(fmt.Sprintf("sends to %s on %s to be allowed: %v", topic, broker, want), func() bool {
			response := d.Call(broker, remote.Command{Code: remote.SendMessageV2, Header: twinSendHeader(topic), Body: []byte("x"), Keys: user})
			return want && response.Code == remote.Success || !want && errors.Is(&rocketmq.BrokerError{Code: response.Code, Remark: response.Remark}, rocketmq.ErrAccessDenied)
		})
	}
}

func (d *desk) wantRules(a *admin.Admin, name string, want ...admin.Rule) {
	d.t.Helper()
	forms, err := a.User(d.ctx, name)
	d.must(err)
	if len(forms) != 1 || !slices.Equal(forms[0].Nodes, d.Brokers()) || fmt.Sprint(forms[0].Rules) != fmt.Sprint(want) {
		d.t.Errorf("got %+v, want the rules %+v", forms, want)
	}
}

func (d *desk) newUser() remote.Keys {
	d.t.Helper()
	user := remote.Keys{AccessKey: d.Name("user"), SecretKey: d.Name("password")}
	d.apply(d.admin.PlanCreateUser(d.ctx, admin.UserSpec{Name: user.AccessKey, Password: admin.Password(user.SecretKey)}))
	return user
}

func TestMaintenanceManagesAUserFromCreationToDeletion(t *testing.T) {
	onOwnCluster(t, 1, func(t *testing.T, d *desk) {
		user, topic, group := d.newUser(), "Topic:"+d.topic, "Group:"+d.group
		name := user.AccessKey
		d.wantRules(d.admin, name)
		d.wantSends(user, d.topic, false)
		d.wantChanges(d.planned(d.admin.PlanCreateUser(d.ctx, admin.UserSpec{Name: name, Password: admin.Password(user.SecretKey)})))
		d.refusal("exists")(d.admin.PlanCreateUser(d.ctx, admin.UserSpec{Name: name, Password: "another password"}))

		d.apply(d.admin.PlanGrant(d.ctx, name, aclRule(" topic: "+d.topic, "sub"), aclRule(group, "SUB")))
		d.wantSends(user, d.topic, false)
		d.wantChanges(d.apply(d.admin.PlanGrant(d.ctx, name, aclRule(topic, "Pub"))),
			"broker-a: "+topic+" allow Sub > allow Pub, Sub", "broker-b: "+topic+" allow Sub > allow Pub, Sub")
		d.wantSends(user, d.topic, true)
		d.wantChanges(d.planned(d.admin.PlanGrant(d.ctx, name, aclRule(topic, "Pub"))))

		renewed := remote.Keys{AccessKey: name, SecretKey: "12345678"} // which YAML could take for a number
		update := admin.UserUpdate{Name: name, Password: admin.Password(renewed.SecretKey)}
		plan := d.apply(d.admin.PlanUserUpdate(d.ctx, update))
		d.wantChanges(plan, "broker-a: password (hidden) > (hidden)", "broker-b: password (hidden) > (hidden)")
		d.wantSends(user, d.topic, false)
		d.wantSends(renewed, d.topic, true)
		d.wantRules(d.admin, name, aclRule(group, "Sub"), aclRule(topic, "Pub", "Sub"))
		users, err := d.admin.Users(d.ctx)
		d.must(err)
		encoded, err := json.Marshal([]any{users, plan, update})
		if text := fmt.Sprintf("%s %+v %#v", encoded, plan, update); err != nil || strings.Contains(text, renewed.SecretKey) {
			t.Error("the password shows:", text, err)
		}

		d.apply(d.admin.PlanRevoke(d.ctx, name, aclRule(topic, "Pub")))
		d.wantSends(renewed, d.topic, false)
		d.wantRules(d.admin, name, aclRule(group, "Sub"), aclRule(topic, "Sub"))
		d.apply(d.admin.PlanRevoke(d.ctx, name, aclRule(topic), aclRule(group))) // the last of each list
		d.wantRules(d.admin, name)
		d.wantChanges(d.planned(d.admin.PlanRevoke(d.ctx, name, aclRule(topic))))

		d.apply(d.admin.PlanUserUpdate(d.ctx, admin.UserUpdate{Name: name, Admin: new(true)}))
		d.wantSends(renewed, d.topic, true)
		d.apply(d.admin.PlanDeleteUser(d.ctx, name))
		d.wantSends(renewed, d.topic, false)
		if _, err := d.admin.PlanDeleteUser(d.ctx, name); !errors.Is(err, admin.ErrUserNotFound) {
			t.Errorf("deleting it again gave %v", err)
		}
		if _, err := d.admin.PlanGrant(d.ctx, name, aclRule(topic, "Pub")); !errors.Is(err, admin.ErrUserNotFound) {
			t.Errorf("a grant to nobody gave %v", err)
		}
	})
}

func TestMaintenanceGrantsWideRulesAndExceptions(t *testing.T) {
	onOwnCluster(t, 1, func(t *testing.T, d *desk) {
		user, other, topic := d.newUser(), d.Topic(1), "Topic:"+d.topic
		name, denial := user.AccessKey, admin.Rule{Resource: topic, Actions: []string{"All"}, Deny: true}
		d.apply(d.admin.PlanGrant(d.ctx, name, aclRule("Topic:*", "Pub"), denial))
		d.wantSends(user, other, true)
		d.wantSends(user, d.topic, false)
		plan := d.planned(d.admin.PlanRevoke(d.ctx, name, aclRule(topic)))
		d.wantChanges(plan) // revoking must not lift a denial
		d.wantWarning(plan, "The rule for Topic:* (allow Pub) also covers "+topic)
		d.apply(d.admin.PlanRevoke(d.ctx, name, denial))
		d.wantSends(user, d.topic, true)
		d.apply(d.admin.PlanRevoke(d.ctx, name, aclRule("Topic:*")))
		d.wantSends(user, d.topic, false)

		prefix, disable := aclRule(topic[:len(topic)-1]+"*", "Pub"), admin.UserUpdate{Name: name, Disabled: new(true)}
		elsewhere := admin.Rule{Resource: prefix.Resource, Actions: []string{"Get"}, SourceIPs: []string{"127.0.1.0/24"}}
		if d.Is4x() {
			d.refusal("prefix")(d.admin.PlanGrant(d.ctx, name, prefix))
			d.refusal("only Pub and Sub")(d.admin.PlanGrant(d.ctx, name, aclRule(topic, "Get")))
			d.refusal("addresses")(d.admin.PlanGrant(d.ctx, name, admin.Rule{Resource: topic, Actions: []string{"Pub"}, SourceIPs: elsewhere.SourceIPs}))
			d.refusal("together")(d.admin.PlanGrant(d.ctx, name, admin.Rule{Resource: topic, Actions: []string{"Pub"}, Deny: true}))
			d.refusal("cannot disable")(d.admin.PlanUserUpdate(d.ctx, disable))
			d.refusal("7 characters")(d.admin.PlanUserUpdate(d.ctx, admin.UserUpdate{Name: name, Password: "short"}))
			d.wantWarning(d.apply(d.admin.PlanGrant(d.ctx, name, aclRule("Topic:*", "Pub"), aclRule(topic, "Sub"))), "takes the place")
			d.wantSends(user, d.topic, false)
			return
		}
		d.apply(d.admin.PlanGrant(d.ctx, name, prefix))
		d.wantSends(user, d.topic, true)
		d.apply(d.admin.PlanUserUpdate(d.ctx, disable))
		d.wantSends(user, d.topic, false)
		d.apply(d.admin.PlanUserUpdate(d.ctx, admin.UserUpdate{Name: name, Disabled: new(false)}))
		d.wantSends(user, d.topic, true)
		d.apply(d.admin.PlanGrant(d.ctx, name, elsewhere))
		d.wantSends(user, d.topic, false)
		d.apply(d.admin.PlanGrant(d.ctx, name, aclRule(prefix.Resource, "Sub"))) // which must not open it to all addresses
		elsewhere.Actions = []string{"Pub", "Sub", "Get"}
		d.wantRules(d.admin, name, elsewhere)
	})
}

func TestMaintenanceKeepsRulesToTheNamespace(t *testing.T) {
	onOwnCluster(t, 0, func(t *testing.T, d *desk) {
		user, cc := d.newUser(), d.AdminConfig()
		cc.Namespace = d.Name("ns")
		tenant := d.newAdmin(admin.Config{ClientConfig: cc})
		d.apply(d.admin.PlanGrant(d.ctx, user.AccessKey, aclRule("Topic:outside", "Pub"), aclRule("Group:*", "Sub")))
		_, err := tenant.Apply(d.ctx, d.planned(tenant.PlanGrant(d.ctx, user.AccessKey, aclRule("Topic:orders", "Pub"))))
		d.must(err)
		d.wantRules(d.admin, user.AccessKey, aclRule("Group:*", "Sub"), aclRule("Topic:"+cc.Namespace+"%orders", "Pub"), aclRule("Topic:outside", "Pub"))
		d.wantRules(tenant, user.AccessKey, admin.Rule{Resource: "Group:*", Actions: []string{"Sub"}, Global: true}, aclRule("Topic:orders", "Pub"))
		d.refusal("beyond the namespace")(tenant.PlanGrant(d.ctx, user.AccessKey, aclRule("*", "All")))
	})
}

func TestMaintenanceGuardsUsersAgainstMistakes(t *testing.T) {
	onOwnCluster(t, 1, func(t *testing.T, d *desk) {
		cc := d.AdminConfig()
		root, err := cc.Credentials.Credentials(d.ctx)
		d.must(err)
		d.refusal("last admin")(d.admin.PlanDeleteUser(d.ctx, root.AccessKey))
		d.refusal("last admin")(d.admin.PlanUserUpdate(d.ctx, admin.UserUpdate{Name: root.AccessKey, Admin: new(false)}))
		d.refusal("Password")(d.admin.PlanCreateUser(d.ctx, admin.UserSpec{Name: "somebody"}))
		d.refusal("colon")(d.admin.PlanCreateUser(d.ctx, admin.UserSpec{Name: "User:somebody", Password: "password"}))
		for text, bad := range map[string]admin.Rule{
			"Topic:NAME": aclRule("orders", "Pub"), "','": aclRule("Topic:a,b", "Pub"), "'='": aclRule("Topic:a=PUB", "Sub"), `"Publish"`: aclRule("Topic:a", "Pub", "Publish"),
			"Actions": aclRule("Topic:a"), "CIDR": {Resource: "Topic:a", Actions: []string{"Pub"}, SourceIPs: []string{"office"}},
		} {
			d.refusal(text)(d.admin.PlanGrant(d.ctx, root.AccessKey, bad))
		}

		if d.shareUsers() {
			return
		}

		// An admin who changes its own password cannot read the change back.
		user := d.newUser()
		d.apply(d.admin.PlanUserUpdate(d.ctx, admin.UserUpdate{Name: user.AccessKey, Admin: new(true)}))
		d.wantSends(user, d.topic, true)
		cc.Credentials = rocketmq.Credentials(user)
		self := d.newAdmin(admin.Config{ClientConfig: cc})
		_, err = self.Apply(d.ctx, d.planned(self.PlanUserUpdate(d.ctx, admin.UserUpdate{Name: user.AccessKey, Password: "a new password"})))
		d.must(err)
		d.wantSends(remote.Keys{AccessKey: user.AccessKey, SecretKey: "a new password"}, d.topic, true)

		// A broker that lacks the user is reported, and the others go ahead.
		removal := remote.Command{Code: remote.DeleteUser, Header: remote.UserHeader{Name: user.AccessKey}}
		if d.Is4x() {
			removal = remote.Command{Code: remote.DeleteAccount, Header: remote.AccountHeader{AccessKey: user.AccessKey}}
		}
		d.Call("broker-b", removal)
		if forms, err := d.admin.User(d.ctx, user.AccessKey); err != nil || len(forms) != 1 || !slices.Equal(forms[0].Nodes, []string{"broker-a"}) {
			t.Error(forms, err)
		}
		if plan, err := d.admin.PlanGrant(d.ctx, user.AccessKey, aclRule("Topic:a", "Pub")); !errors.Is(err, admin.ErrPartial) || len(plan.Nodes) != 1 {
			t.Error(plan, err)
		}
		d.apply(d.admin.PlanDeleteUser(d.ctx, user.AccessKey))
	})
}

func TestMaintenanceOfTheCommandsPreviewsAsksAndReports(t *testing.T) {
	spec := ownCluster
	spec.Sockets = true
	testcluster.Run(t, spec, func(t *testing.T, c *testcluster.Cluster) {
		skipIf(t, c, notImitated)
		d := newDesk(t, c, 1)
		sh := secureShell(t, d)
		c.Configure("broker-b", "brokerPermission", "6")
		c.Configure("broker-b", "transactionCheckMax", "15")

		_, preview := sh.exits(6, "broker", "drain", "broker-b")
		sh.shows(preview, "brokerPermission 6 (read, write) 4 (read)", "Warning: Sends with a sharding key", "--yes")
		sh.shows(sh.run("broker", "drain", "broker-b", "--dry-run", "--json"), `"old":"6 (read, write)"`, `"results":[]`)
		sh.exits(2, "broker", "drain", "broker-b", "--cluster=other", "--yes")
		d.wantDrained("")
		sh.shows(sh.run("broker", "drain", "broker-b", "--yes"), "broker-b "+c.Addr("broker-b")+" ok", "name server")
		sh.shows(sh.run("cluster"), "DRAINED")
		sh.shows(sh.run("broker", "drain", "broker-b"), "Nothing to change.")
		sh.shows(sh.run("broker", "undrain", "broker-b", "-y", "--json"), `"results":[{"node":"broker-b"`)
		d.wantDrained("")

		sh.run("broker", "set", "transactionCheckMax=16", "--broker=broker-b, ", "-y")
		sh.shows(sh.run("broker", "config", "transactionCheckMax"), "broker-a transactionCheckMax 15 broker-b transactionCheckMax 16")
		sh.exits(1, "broker", "set", "transactionCheckMax=x", "-y")
		sh.exits(2, "broker", "set", "noSuchKey=1", "-y")
		sh.exits(2, "broker", "set", "transactionCheckMax=1", "--broker=", "-y")

		user := remote.Keys{AccessKey: c.Name("user"), SecretKey: "first-password"}
		var printed strings.Builder
		run := func(sh shell, args ...string) {
			t.Helper()
			stdout, stderr := sh.exits(0, args...)
			printed.WriteString(stdout + stderr)
		}
		sh.exits(2, "user", "create", user.AccessKey, "-y")
		run(sh.fed(user.SecretKey+"\r\n"), "user", "create", user.AccessKey, "--password-stdin", "-y")
		run(sh, "acl", "grant", user.AccessKey, "--topic", d.topic+", ", "--actions", "PUB|sub", "-y")
		d.wantSends(user, d.topic, true)
		user.SecretKey = "second-password"
		run(sh, "user", "update", user.AccessKey, "--password-file", tempFile(t, "\ufeffsecond-password\n\n"), "-y", "--json")
		d.wantSends(user, d.topic, true)
		user.SecretKey = "utf16-password"
		run(sh.fed(utf16(user.SecretKey+"\r\n")), "user", "update", user.AccessKey, "--password-stdin", "-y")
		d.wantSends(user, d.topic, true)
		user.SecretKey = "third-password"
		run(sh.with("ROCKETMQ_NEW_PASSWORD=third-password"), "user", "update", user.AccessKey, "--new-password", "-y")
		d.wantSends(user, d.topic, true)
		sh.exits(2, "acl", "revoke", user.AccessKey, "--topic", d.topic, "--actions=", "-y")
		run(sh, "acl", "revoke", user.AccessKey, "--topic", d.topic, "--actions=pub", "-y")
		sh.shows(sh.run("acl", "list"), user.AccessKey+" Topic:"+d.topic+" allow Sub - broker-a, broker-b")
		run(sh, "user", "list", "--json")
		run(sh, "user", "show", user.AccessKey)
		sh.exits(6, "user", "delete", user.AccessKey)
		run(sh, "user", "delete", user.AccessKey, "-y")
		sh.exits(3, "user", "show", user.AccessKey)
		if strings.Contains(printed.String(), "-password") {
			t.Error("a password was printed:", &printed)
		}
	})
}

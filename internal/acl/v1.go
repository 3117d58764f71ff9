package acl

import (
	"cmp"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// MinLengthV1 is the fewest characters that ACL 1.0 takes in a name or a password.
const MinLengthV1 = 7

const denyV1 = "DENY"

// FromAccount reads a user of ACL 1.0. A default permission becomes a rule for "*", unless it is DENY.
func FromAccount(a remote.Account) User {
	u := User{Name: a.AccessKey, Password: a.SecretKey, Admin: a.Admin, TrustedAddress: a.TrustedAddress}
	add := func(kind, byDefault string, named []string) {
		u = u.With(Rule{Resource: kind + ":*", Actions: actionsV1(byDefault)})
		for _, entry := range named {
			name, permission, _ := strings.Cut(entry, "=")
			rule := Rule{Resource: kind + ":" + strings.TrimSpace(name), Actions: actionsV1(permission)}
			if len(rule.Actions) == 0 {
				rule.Actions, rule.Deny = []string{Pub, Sub}, true
			}
			if rule.Resource != kind+":*" { // to a broker that is a name, and no topic or group has it
				u = u.With(rule)
			}
		}
	}
	add(Topic, a.DefaultTopicPerm, a.TopicPerms)
	add(Group, a.DefaultGroupPerm, a.GroupPerms)
	return u
}

// actionsV1 reads a permission as a broker does, to which all that it does not know means DENY.
func actionsV1(permission string) []string {
	return map[string][]string{"PUB": {Pub}, "SUB": {Sub}, "PUB|SUB": {Pub, Sub}, "SUB|PUB": {Pub, Sub}}[strings.TrimSpace(permission)]
}

// Account writes a user for ACL 1.0, and leaves out what that cannot say.
func (u User) Account() remote.Account {
	a := remote.Account{
		AccessKey: u.Name, SecretKey: u.Password, Admin: u.Admin, TrustedAddress: u.TrustedAddress,
		DefaultTopicPerm: denyV1, DefaultGroupPerm: denyV1,
	}
	for _, rule := range u.Rules {
		var allowed []string
		for _, action := range []string{Pub, Sub} {
			if rule.Has(action) && !rule.Deny {
				allowed = append(allowed, strings.ToUpper(action))
			}
		}
		permission := cmp.Or(strings.Join(allowed, "|"), denyV1)
		switch kind, name, _ := strings.Cut(rule.Resource, ":"); {
		case kind == Topic && name == "*":
			a.DefaultTopicPerm = permission
		case kind == Group && name == "*":
			a.DefaultGroupPerm = permission
		case kind == Topic:
			a.TopicPerms = append(a.TopicPerms, name+"="+permission)
		case kind == Group:
			a.GroupPerms = append(a.GroupPerms, name+"="+permission)
		}
	}
	return a
}

package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// A userStore is the users of one node, in either version of ACL. A user with no Name is one that does not exist.
type userStore interface {
	list(ctx context.Context) (map[string]acl.User, error)

	// fit returns wanted as the store would keep it, or refuses what it cannot keep. It may add warnings to e.
	fit(e *edit, old, wanted acl.User) (acl.User, error)

	put(ctx context.Context, old, wanted acl.User) error
	delete(ctx context.Context, name string) error
}

// storeOf goes by the node's settings, since RocketMQ 4 without ACL leaves a request for its users unanswered.
func (a *brokerClient) storeOf(ctx context.Context, n node) (userStore, error) {
	settings, err := a.brokerSettings(ctx, n)
	switch {
	case err != nil:
		return nil, err
	case settings["authenticationMetadataProvider"] != "" || strings.EqualFold(settings["authenticationEnabled"], "true"):
		return storeV2{a, n}, nil
	case settings["aclEnable"] == "true":
		return storeV1{a, n}, nil
	default:
		return nil, fmt.Errorf("ACL is off, so it keeps no users: %w", errors.ErrUnsupported)
	}
}

// storeV1 is ACL 1.0, which keeps a user and its rules in one entry of a file.
type storeV1 struct {
	client *brokerClient
	node   node
}

func (s storeV1) list(ctx context.Context) (map[string]acl.User, error) {
	var all remote.Accounts
	err := s.client.ask(ctx, s.node, remote.GetAccounts, nil, &all)
	if isCode(err, remote.NotSupported) {
		return nil, fmt.Errorf("this release does not tell its ACL 1.0 users; edit its plain_acl.yml: %w", err)
	}
	users := map[string]acl.User{}
	for _, account := range all.Accounts {
		users[account.AccessKey] = acl.FromAccount(account)
	}
	return users, err
}

func (storeV1) fit(e *edit, old, wanted acl.User) (acl.User, error) {
	switch {
	case len([]rune(wanted.Name)) < acl.MinLengthV1:
		return wanted, invalid.Fieldf("Name", "ACL 1.0 wants at least %d characters", acl.MinLengthV1)
	case len([]rune(wanted.Password)) < acl.MinLengthV1: // the broker's own refusal would repeat the password
		return wanted, invalid.Fieldf("Password", "ACL 1.0 wants at least %d characters", acl.MinLengthV1)
	case wanted.Disabled:
		return wanted, invalid.Fieldf("Disabled", "ACL 1.0 cannot disable a user; change its password or delete it")
	}
	for _, rule := range wanted.Rules {
		if rule.String() == old.Rule(rule.Resource, rule.Fallback).String() {
			continue
		}
		if err := checkRuleV1(rule); err != nil {
			return wanted, err
		}
		kind, _, _ := strings.Cut(rule.Resource, ":")
		if general := wanted.Rule(kind+":*", false); !rule.Deny && slices.ContainsFunc(general.Actions, func(action string) bool { return !rule.Has(action) }) {
			e.warnf("On ACL 1.0 the rule for %s takes the place of the one for %s (%v). It does not add to it.", rule.Resource, general.Resource, general)
		}
	}
	if wanted.Admin && wanted.HasNamedRules() && (!old.Admin || !old.HasNamedRules()) {
		e.warnf("On ACL 1.0 an admin with rules for named topics or groups may send and consume only as its rules say.")
	}
	return acl.FromAccount(wanted.Account()), nil
}

func checkRuleV1(rule acl.Rule) error {
	switch kind, name, _ := strings.Cut(rule.Resource, ":"); {
	case kind != acl.Topic && kind != acl.Group:
		return invalid.Fieldf("Resource", "ACL 1.0 has rules only for topics and groups, not for %q", rule.Resource)
	case name != "*" && strings.HasSuffix(name, "*"):
		return invalid.Fieldf("Resource", "ACL 1.0 has no rules for a prefix, such as %q", rule.Resource)
	case len(rule.SourceIPs) > 0:
		return invalid.Fieldf("SourceIPs", "ACL 1.0 cannot confine a rule to addresses")
	case slices.ContainsFunc(rule.Actions, func(action string) bool { return action != acl.Pub && action != acl.Sub && action != acl.All }):
		return invalid.Fieldf("Actions", "ACL 1.0 has only Pub and Sub, not %q", rule.Actions)
	case rule.Deny && (!rule.Has(acl.Sub) || kind == acl.Topic && !rule.Has(acl.Pub)):
		return invalid.Fieldf("Actions", "ACL 1.0 denies Pub and Sub only together")
	}
	return nil
}

func (s storeV1) put(ctx context.Context, _, wanted acl.User) error {
	a := wanted.Account()
	// An empty field would keep the old list. A broker drops what follows the last comma, so a lone one is the empty list.
	return s.client.ask(ctx, s.node, remote.UpdateAccount, remote.AccountHeader{
		AccessKey: a.AccessKey, SecretKey: a.SecretKey, TrustedAddress: a.TrustedAddress, Admin: a.Admin,
		DefaultTopicPerm: a.DefaultTopicPerm, DefaultGroupPerm: a.DefaultGroupPerm,
		TopicPerms: strings.Join(a.TopicPerms, ",") + ",", GroupPerms: strings.Join(a.GroupPerms, ",") + ",",
	}, nil)
}

func (s storeV1) delete(ctx context.Context, name string) error {
	return s.client.ask(ctx, s.node, remote.DeleteAccount, remote.AccountHeader{AccessKey: name}, nil)
}

// storeV2 is ACL 2.0, which keeps users and rules apart.
type storeV2 struct {
	client *brokerClient
	node   node
}

func (s storeV2) list(ctx context.Context) (map[string]acl.User, error) {
	var profiles []remote.User
	var lists []remote.ACL
	if err := s.read(ctx, remote.ListUsers, &profiles); err != nil {
		return nil, err
	}
	if err := s.read(ctx, remote.ListACLs, &lists); err != nil {
		return nil, err
	}
	users := map[string]acl.User{}
	for _, profile := range profiles {
		users[profile.Name] = acl.User{}.WithProfile(profile)
	}
	for _, list := range lists {
		if user, exists := users[strings.TrimPrefix(list.Subject, acl.SubjectPrefix)]; exists {
			users[user.Name] = user.WithACL(list)
		}
	}
	return users, nil
}

// read allows for an empty list, which comes with no body.
func (s storeV2) read(ctx context.Context, code int, list any) error {
	response, err := s.client.session.Call(ctx, s.node.addr, remote.Command{Code: code}, nil)
	if err != nil || len(response.Body) == 0 {
		return err
	}
	return session.Undecodable(s.node.addr, remote.Unmarshal(response.Body, list))
}

func (storeV2) fit(e *edit, old, wanted acl.User) (acl.User, error) {
	if wanted.Admin && len(changedRules(old, wanted)) > 0 {
		e.warnf("%s is an admin, who may do everything whatever the rules say.", wanted.Name)
	}
	return wanted, nil
}

func (s storeV2) put(ctx context.Context, old, wanted acl.User) error {
	var requests []remote.Command
	if profile := wanted.Profile(); profile != old.Profile() {
		code := remote.UpdateUser
		if old.Name == "" {
			code = remote.CreateUser
		} else if wanted.Password == old.Password {
			profile.Password = ""
		}
		requests = append(requests, remote.Command{Code: code, Header: remote.UserHeader{Name: wanted.Name}, Body: remote.Marshal(profile)})
	}
	written, subject := acl.User{Name: wanted.Name}, acl.SubjectPrefix+wanted.Name
	for _, rule := range changedRules(old, wanted) {
		if written = written.With(rule); len(rule.Actions) == 0 {
			requests = append(requests, remote.Command{Code: remote.DeleteACL, Header: remote.ACLHeader{Subject: subject, Resource: rule.Resource}})
		}
	}
	if len(written.Rules) > 0 {
		requests = append(requests, remote.Command{Code: remote.UpdateACL, Header: remote.ACLHeader{Subject: subject}, Body: remote.Marshal(written.ACL())})
	}
	for _, request := range requests {
		if _, err := s.client.session.Call(ctx, s.node.addr, request, nil); err != nil {
			return err
		}
	}
	return nil
}

func (s storeV2) delete(ctx context.Context, name string) error {
	return s.client.ask(ctx, s.node, remote.DeleteUser, remote.UserHeader{Name: name}, nil)
}

// changedRules returns the rules of wanted that differ from old's. One that is gone has no actions.
func changedRules(old, wanted acl.User) (changed []acl.Rule) {
	for _, rule := range wanted.Rules {
		if rule.String() != old.Rule(rule.Resource, rule.Fallback).String() {
			changed = append(changed, rule)
		}
	}
	for _, rule := range old.Rules {
		if now := wanted.Rule(rule.Resource, rule.Fallback); len(now.Actions) == 0 {
			changed = append(changed, now)
		}
	}
	return changed
}

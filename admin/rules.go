package admin

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
)

// Rule allows a user some actions on a resource, or denies them. What no rule allows is denied.
type Rule struct {
	// Resource is "Topic:orders" or "Group:billing", where the name "*" means all.
	// ACL 2.0 also has prefixes such as "Topic:order*", "Cluster:NAME", and "*" for everything.
	Resource string `json:"resource"`

	// Actions are Pub, Sub or All, in any letter case. ACL 2.0 also has Get, Create,
	// Update, Delete and List. A consumer needs Sub on its topics and on its group.
	Actions []string `json:"actions"`

	Deny bool `json:"deny"`

	// SourceIPs confines the rule to clients at these addresses or in these CIDR ranges. Only ACL 2.0 has it.
	SourceIPs []string `json:"sourceIPs,omitempty"`

	// Fallback marks a rule of ACL 2.0's Default policy, which counts only where no
	// other matches. Global marks one that reaches beyond the Admin's namespace, and
	// whose Resource is as the broker has it. Neither kind can be granted or revoked here.
	Fallback bool `json:"fallback,omitempty"`
	Global   bool `json:"global,omitempty"`
}

// describeRules leaves out the rules that have no bearing on the namespace.
func describeRules(ns names.Namespace, rules []acl.Rule) (described []Rule) {
	for _, r := range rules {
		rule := Rule{Resource: r.Resource, Actions: r.Actions, Deny: r.Deny, SourceIPs: r.SourceIPs, Fallback: r.Fallback}
		switch kind, name, _ := strings.Cut(r.Resource, ":"); {
		case kind != acl.Topic && kind != acl.Group || ns.Wrap(name) == name && !ns.Contains(name): // or RocketMQ's own topic
			rule.Global = ns != "" && r.Resource == "*"
		case ns.Contains(name):
			rule.Resource = kind + ":" + ns.Strip(name)
		case r.Covers(kind + ":" + ns.Wrap("*")):
			rule.Global = true
		default:
			continue
		}
		described = append(described, rule)
	}
	return described
}

// PlanGrant plans to give a user rules. Their actions are added to those that it has for the
// same resource, whose SourceIPs stay unless new ones are given. A broker keeps one rule for
// each resource, so a rule that denies takes the place of one that allows, and the other way round.
func (a *userAdmin) PlanGrant(ctx context.Context, user string, rules ...Rule) (*Plan, error) {
	defer a.running()()
	granted, err := parseRules(a.namespace, rules)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(granted, func(r acl.Rule) bool { return len(r.Actions) == 0 }) {
		return nil, invalid.Fieldf("Actions", "there are none")
	}
	return a.planForUser(ctx, user, func(_ *edit, u acl.User) (acl.User, error) {
		for _, rule := range granted {
			if old := u.Rule(rule.Resource, false); old.Deny == rule.Deny {
				if rule.Actions = acl.SortActions(slices.Concat(old.Actions, rule.Actions)); len(rule.SourceIPs) == 0 {
					rule.SourceIPs = old.SourceIPs
				}
			}
			u = u.With(rule)
		}
		return u, nil
	})
}

// PlanRevoke plans to take actions out of a user's rules for those resources. With no Actions,
// the whole rule goes. It takes from rules that allow or, with Deny set, from those that deny.
// The plan warns if a wider rule still allows what is revoked.
func (a *userAdmin) PlanRevoke(ctx context.Context, user string, rules ...Rule) (*Plan, error) {
	defer a.running()()
	revoked, err := parseRules(a.namespace, rules)
	if err != nil {
		return nil, err
	}
	for i, rule := range revoked {
		if len(rule.SourceIPs) > 0 {
			return nil, invalid.Fieldf("SourceIPs", "only actions are revoked; to change a rule's addresses, grant it again")
		}
		if len(rule.Actions) == 0 {
			revoked[i].Actions = []string{acl.All}
		}
	}
	return a.planForUser(ctx, user, func(e *edit, u acl.User) (acl.User, error) {
		for _, rule := range revoked {
			if left := u.Rule(rule.Resource, false); left.Deny == rule.Deny && overlap(left, rule) {
				left.Actions = slices.DeleteFunc(acl.Actions(), func(action string) bool { return !left.Has(action) || rule.Has(action) })
				u = u.With(left)
			}
		}
		for _, rule := range revoked {
			for _, other := range u.Rules {
				if !rule.Deny && !other.Deny && other.Covers(rule.Resource) && overlap(other, rule) {
					e.warnf("The rule for %s (%v) also covers %s.", other.Resource, other, rule.Resource)
				}
			}
		}
		return u, nil
	})
}

// overlap reports whether two rules have an action in common.
func overlap(x, y acl.Rule) bool {
	return slices.ContainsFunc(acl.Actions(), func(action string) bool { return x.Has(action) && y.Has(action) })
}

// parseRules checks rules, and returns them as brokers spell them.
func parseRules(ns names.Namespace, rules []Rule) (parsed []acl.Rule, err error) {
	if len(rules) == 0 {
		return nil, invalid.Fieldf("Rules", "there are none")
	}
	for _, r := range rules {
		if r.Fallback || r.Global {
			return nil, invalid.Fieldf("Rules", "the one for %q is marked Fallback or Global", r.Resource)
		}
		rule := acl.Rule{Actions: acl.SortActions(r.Actions), Deny: r.Deny}
		if rule.Resource, err = parseResource(ns, r.Resource); err != nil {
			return nil, err
		}
		for _, action := range r.Actions {
			if len(acl.SortActions([]string{action})) == 0 {
				return nil, invalid.Fieldf("Actions", "%q is not one of %s or All", action, strings.Join(acl.Actions(), ", "))
			}
		}
		for _, source := range r.SourceIPs {
			source = strings.TrimSpace(source)
			if _, err := netip.ParseAddr(source); err != nil {
				if _, err := netip.ParsePrefix(source); err != nil {
					return nil, invalid.Fieldf("SourceIPs", "%q is neither an IP address nor a CIDR range", source)
				}
			}
			rule.SourceIPs = append(rule.SourceIPs, source)
		}
		parsed = append(parsed, rule)
	}
	return parsed, nil
}

func parseResource(ns names.Namespace, resource string) (string, error) {
	typed, name, _ := strings.Cut(resource, ":")
	typed, name = strings.TrimSpace(typed), strings.TrimSpace(name)
	kinds := []string{acl.Topic, acl.Group, acl.Cluster}
	i := slices.IndexFunc(kinds, func(kind string) bool { return strings.EqualFold(kind, typed) })
	switch {
	case strings.TrimSpace(resource) == "*":
		return "*", invalid.Unless(ns == "", "Resource", `"*" reaches beyond the namespace; use Topic:* and Group:*`)
	case i < 0 || name == "":
		return "", invalid.Fieldf("Resource", "%q is not Topic:NAME, Group:NAME, Cluster:NAME or *", resource)
	case kinds[i] != acl.Cluster:
		name = ns.Wrap(name)
	}
	if name != "*" && kinds[i] != acl.Cluster {
		if err := names.Namespace("").CheckGroup("Resource", strings.TrimSuffix(name, "*")); err != nil {
			return "", err
		}
	}
	return kinds[i] + ":" + name, nil
}

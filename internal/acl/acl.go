// Package acl is one model of users and their rules, and its translation to and from ACL 1.0 and 2.0.
package acl

import (
	"slices"
	"strings"
)

// The kinds of resource.
const (
	Topic   = "Topic"
	Group   = "Group"
	Cluster = "Cluster"
)

// The actions that need a name in code.
const (
	Pub = "Pub"
	Sub = "Sub"
	All = "All"
)

// Actions returns those that [All] stands for, in the order in which they are shown.
func Actions() []string { return []string{Pub, Sub, "Get", "Create", "Update", "Delete", "List"} }

// User is an account on one broker.
type User struct {
	Name, Password  string
	Admin, Disabled bool
	TrustedAddress  string // of ACL 1.0
	Rules           []Rule
}

// Rule allows or denies actions on a resource. A user has one for each resource, and perhaps a Fallback too.
type Rule struct {
	Resource  string // "Kind:name", where the name may end in "*", or "*" alone
	Actions   []string
	Deny      bool
	SourceIPs []string // empty for any
	Fallback  bool     // it counts only where no other rule matches
}

// Covers reports whether the rule is about a resource, by its name or by a prefix.
func (r Rule) Covers(resource string) bool {
	prefix, isPrefix := strings.CutSuffix(r.Resource, "*")
	return r.Resource == resource || isPrefix && strings.HasPrefix(resource, prefix)
}

// Has reports whether the rule is about an action.
func (r Rule) Has(action string) bool {
	return slices.Contains(r.Actions, action) || slices.Contains(r.Actions, All)
}

// String is the rule without its resource, such as "allow Pub, Sub from 10.0.0.0/8". It is empty for the zero Rule.
func (r Rule) String() string {
	if len(r.Actions) == 0 {
		return ""
	}
	text := "allow "
	if r.Deny {
		text = "deny "
	}
	if text += strings.Join(r.Actions, ", "); len(r.SourceIPs) > 0 {
		text += " from " + strings.Join(r.SourceIPs, ", ")
	}
	return text
}

// SortActions returns each known action once, in order and in RocketMQ's spelling. All stands alone.
func SortActions(actions []string) []string {
	has := func(action string) bool {
		return slices.ContainsFunc(actions, func(a string) bool { return strings.EqualFold(strings.TrimSpace(a), action) })
	}
	if has(All) {
		return []string{All}
	}
	return slices.DeleteFunc(Actions(), func(action string) bool { return !has(action) })
}

// Rule returns the user's rule for exactly that resource, or one with no actions.
func (u User) Rule(resource string, fallback bool) Rule {
	if i := slices.IndexFunc(u.Rules, func(r Rule) bool { return r.Resource == resource && r.Fallback == fallback }); i >= 0 {
		return u.Rules[i]
	}
	return Rule{Resource: resource, Fallback: fallback}
}

// With returns the user with rule in place of the one for its resource. A rule with no actions only removes that.
func (u User) With(rule Rule) User {
	u.Rules = slices.DeleteFunc(slices.Clone(u.Rules), func(r Rule) bool { return r.Resource == rule.Resource && r.Fallback == rule.Fallback })
	if len(rule.Actions) > 0 {
		i, _ := slices.BinarySearchFunc(u.Rules, rule, func(x, y Rule) int { return strings.Compare(x.Resource, y.Resource) })
		u.Rules = slices.Insert(u.Rules, i, rule)
	}
	return u
}

// HasNamedRules reports whether some rule is not for all topics or all groups.
// On ACL 1.0 an admin may send and consume at will only while it has none.
func (u User) HasNamedRules() bool {
	return slices.ContainsFunc(u.Rules, func(r Rule) bool { return !strings.HasSuffix(r.Resource, ":*") })
}

package acl

import (
	"strings"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// SubjectPrefix makes a user's name the subject of an ACL.
const SubjectPrefix = "User:"

// The words of ACL 2.0.
const (
	super, normal    = "Super", "Normal"
	enable, disable  = "enable", "disable"
	custom, fallback = "Custom", "Default"
	allow, deny      = "Allow", "Deny"
)

func either(first bool, x, y string) string {
	if first {
		return x
	}
	return y
}

// WithProfile returns u with the fields that are set in a user of ACL 2.0.
func (u User) WithProfile(profile remote.User) User {
	if profile.Name != "" {
		u.Name = profile.Name
	}
	if profile.Password != "" {
		u.Password = profile.Password
	}
	if profile.Type != "" {
		u.Admin = strings.EqualFold(profile.Type, super)
	}
	if profile.Status != "" {
		u.Disabled = strings.EqualFold(profile.Status, disable)
	}
	return u
}

// Profile writes a user for ACL 2.0, which keeps the rules apart.
func (u User) Profile() remote.User {
	return remote.User{Name: u.Name, Password: u.Password, Type: either(u.Admin, super, normal), Status: either(u.Disabled, disable, enable)}
}

// IsFallback reports whether a policy of that type holds fallback rules.
func IsFallback(policyType string) bool { return strings.EqualFold(policyType, fallback) }

// WithACL returns u with the rules of ACL 2.0, each in place of the one for its resource.
func (u User) WithACL(list remote.ACL) User {
	for _, policy := range list.Policies {
		for _, e := range policy.Entries {
			u = u.With(Rule{
				Resource: e.Resource, Actions: SortActions(e.Actions), Deny: strings.EqualFold(e.Decision, deny),
				SourceIPs: e.SourceIPs, Fallback: IsFallback(policy.Type),
			})
		}
	}
	return u
}

// ACL writes a user's rules for ACL 2.0.
func (u User) ACL() remote.ACL {
	list := remote.ACL{Subject: SubjectPrefix + u.Name}
	for _, kind := range []string{custom, fallback} {
		policy := remote.Policy{Type: kind}
		for _, r := range u.Rules {
			if r.Fallback == IsFallback(kind) {
				policy.Entries = append(policy.Entries, remote.PolicyEntry{
					Resource: r.Resource, Actions: r.Actions, SourceIPs: r.SourceIPs, Decision: either(r.Deny, deny, allow),
				})
			}
		}
		if len(policy.Entries) > 0 {
			list.Policies = append(list.Policies, policy)
		}
	}
	return list
}

package broker

import (
	"maps"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/acl"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// userTable is one broker's users. As on real brokers, a slave has its own.
type userTable struct {
	server *server
	byName map[string]acl.User
}

func newUserTable(b *server) *userTable {
	t := &userTable{server: b, byName: map[string]acl.User{}}
	for _, user := range b.cluster.users {
		t.add(user)
	}
	return t
}

// add gives each rule the rights of the wider ones too, since on 4.9.7 only the narrowest counts.
func (t *userTable) add(user User) {
	u := acl.User{Name: user.AccessKey, Password: user.SecretKey, Admin: user.Admin}
	for kind, byPattern := range map[string]map[string]Rights{acl.Topic: user.Topics, acl.Group: user.Groups} {
		for name, rights := range byPattern {
			for pattern, wider := range byPattern {
				if (acl.Rule{Resource: pattern}).Covers(name) {
					rights |= wider
				}
			}
			if !user.Admin {
				u = u.With(acl.Rule{Resource: kind + ":" + name, Actions: rights.actions()})
			}
		}
	}
	t.byName[u.Name] = u
}

func (t *userTable) sorted() []acl.User {
	return slices.SortedFunc(maps.Values(t.byName), func(x, y acl.User) int { return strings.Compare(x.Name, y.Name) })
}

// The requests of ACL 1.0. A 4.9.7 broker takes them from any user.
var aclHandlersV4 = map[int]func(*userTable, *call) reply{
	remote.GetAccounts:   (*userTable).accounts,
	remote.UpdateAccount: withHeader((*userTable).updateAccount),
	remote.DeleteAccount: withHeader((*userTable).deleteAccount),
}

// The requests of ACL 2.0.
var aclHandlersV5 = map[int]func(*userTable, *call) reply{
	remote.CreateUser: withBody((*userTable).putUser),
	remote.UpdateUser: withBody((*userTable).putUser),
	remote.DeleteUser: withHeader((*userTable).deleteUser),
	remote.GetUser:    withHeader((*userTable).getUser),
	remote.ListUsers:  (*userTable).listUsers,
	remote.CreateACL:  withBody((*userTable).putRules),
	remote.UpdateACL:  withBody((*userTable).putRules),
	remote.DeleteACL:  withHeader((*userTable).deleteRules),
	remote.GetACL:     withHeader((*userTable).getRules),
	remote.ListACLs:   (*userTable).listRules,
}

// handler returns nil for a request that is not about users.
func (t *userTable) handler(code int) func(*userTable, *call) reply {
	handler := byVersion(t.server.config.Version, aclHandlersV5, aclHandlersV4)[code]
	if handler != nil && len(t.server.config.Users) == 0 {
		return func(*userTable, *call) reply { return fail(remote.SystemError, "ACL is off") }
	}
	return handler
}

func (t *userTable) accounts(*call) reply {
	var all remote.Accounts
	for _, user := range t.sorted() {
		all.Accounts = append(all.Accounts, user.Account())
	}
	return okBody(all)
}

func (t *userTable) updateAccount(_ *call, h *remote.AccountHeader) reply {
	if min(len([]rune(h.AccessKey)), len([]rune(h.SecretKey))) < acl.MinLengthV1 {
		return fail(remote.UpdateAccountFailed, "The accessKey=%s and secretKey cannot be null and length should longer than 6", h.AccessKey)
	}
	account := t.byName[h.AccessKey].Account()
	account.AccessKey, account.SecretKey, account.Admin = h.AccessKey, h.SecretKey, h.Admin
	for field, given := range map[*string]string{
		&account.TrustedAddress: h.TrustedAddress, &account.DefaultTopicPerm: h.DefaultTopicPerm, &account.DefaultGroupPerm: h.DefaultGroupPerm,
	} {
		if given != "" {
			*field = given
		}
	}
	for field, given := range map[*[]string]string{&account.TopicPerms: h.TopicPerms, &account.GroupPerms: h.GroupPerms} {
		if given != "" {
			*field = strings.FieldsFunc(given, func(r rune) bool { return r == ',' })
		}
	}
	for _, entry := range slices.Concat(account.TopicPerms, account.GroupPerms) {
		if _, permission, _ := strings.Cut(entry, "="); !slices.Contains([]string{"PUB", "SUB", "PUB|SUB", "SUB|PUB", "DENY"}, strings.TrimSpace(permission)) {
			return fail(remote.UpdateAccountFailed, "Parse resource permission error for %s.", entry)
		}
	}
	t.byName[h.AccessKey] = acl.FromAccount(account)
	return ok(nil)
}

func (t *userTable) deleteAccount(_ *call, h *remote.AccountHeader) reply {
	if _, exists := t.byName[h.AccessKey]; !exists {
		return fail(remote.DeleteAccountFailed, "The accesskey[%s] corresponding to accessConfig has been deleted failed.", h.AccessKey)
	}
	delete(t.byName, h.AccessKey)
	return ok(nil)
}

func (t *userTable) fromAdmin(c *call) bool {
	return t.byName[c.Fields.Get(remote.FieldAccessKey)].Admin
}

func (t *userTable) putUser(c *call, profile *remote.User) reply {
	profile.Name = c.Fields.Get("username")
	old, exists := t.byName[profile.Name]
	user := old.WithProfile(*profile)
	switch {
	case profile.Name == "":
		return fail(remote.InvalidParameter, "The username is blank")
	case user.Admin && !t.fromAdmin(c) && profile.Type != "":
		return fail(remote.SystemError, "The super user can only be create or update by super user")
	case old.Admin && !t.fromAdmin(c):
		return fail(remote.NoPermission, "The super user can only be update by super user")
	case exists && c.Code == remote.CreateUser:
		return fail(remote.NoPermission, "The user is existed")
	case !exists && c.Code == remote.UpdateUser:
		return fail(remote.NoPermission, "The user is not exist")
	case strings.TrimSpace(user.Password) == "":
		return fail(remote.NoPermission, "password can not be blank")
	}
	t.byName[user.Name] = user
	return ok(nil)
}

func (t *userTable) deleteUser(c *call, h *remote.UserHeader) reply {
	if t.byName[h.Name].Admin && !t.fromAdmin(c) {
		return fail(remote.NoPermission, "The super user can only be update by super user")
	}
	delete(t.byName, h.Name)
	return ok(nil)
}

func (t *userTable) getUser(_ *call, h *remote.UserHeader) reply {
	if user, exists := t.byName[h.Name]; exists {
		return okBody(user.Profile())
	}
	return ok(nil)
}

func (t *userTable) listUsers(c *call) reply {
	var profiles []remote.User
	for _, user := range t.sorted() {
		if strings.Contains(user.Name, c.Fields.Get("filter")) {
			profiles = append(profiles, user.Profile())
		}
	}
	return okList(profiles)
}

// okList has no body for an empty list.
func okList[T any](list []T) reply {
	if len(list) == 0 {
		return ok(nil)
	}
	return okBody(list)
}

func (t *userTable) subject(subject string) (acl.User, reply) {
	user, exists := t.byName[strings.TrimPrefix(subject, acl.SubjectPrefix)]
	if !exists {
		return user, fail(remote.NoPermission, "The subject of %s is not exist.", subject)
	}
	return user, nil
}

func (t *userTable) putRules(c *call, list *remote.ACL) reply {
	user, refusal := t.subject(c.Fields.Get("subject"))
	if refusal != nil {
		return refusal
	}
	if len(list.Policies) == 0 {
		return exception("The body of acl is null")
	}
	for _, policy := range list.Policies {
		if slices.ContainsFunc(policy.Entries, func(e remote.PolicyEntry) bool { return e.Resource == "" || len(acl.SortActions(e.Actions)) == 0 }) {
			return fail(remote.NoPermission, "The resource or the actions is empty.")
		}
	}
	t.byName[user.Name] = user.WithACL(*list)
	return ok(nil)
}

func (t *userTable) deleteRules(_ *call, h *remote.ACLHeader) reply {
	user, refusal := t.subject(h.Subject)
	switch {
	case refusal != nil:
		return refusal
	case len(user.Rules) == 0:
		return fail(remote.NoPermission, "The acl is not exist.")
	case h.Resource == "":
		user.Rules = nil
	}
	t.byName[user.Name] = user.With(acl.Rule{Resource: h.Resource, Fallback: acl.IsFallback(h.PolicyType)})
	return ok(nil)
}

func (t *userTable) getRules(_ *call, h *remote.ACLHeader) reply {
	user, refusal := t.subject(h.Subject)
	if refusal != nil {
		return refusal
	} else if len(user.Rules) == 0 {
		return ok(nil)
	}
	return okBody(user.ACL())
}

func (t *userTable) listRules(c *call) reply {
	var lists []remote.ACL
	for _, user := range t.sorted() {
		user.Rules = slices.DeleteFunc(slices.Clone(user.Rules), func(r acl.Rule) bool { return !strings.Contains(r.Resource, c.Fields.Get("resourceFilter")) })
		if list := user.ACL(); len(user.Rules) > 0 && strings.Contains(list.Subject, c.Fields.Get("subjectFilter")) {
			lists = append(lists, list)
		}
	}
	return okList(lists)
}

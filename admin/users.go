package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rocketmqgo/rocketmq-go/internal/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
)

// ErrUserNotFound means that a broker has no user of that name.
var ErrUserNotFound = errors.New("rocketmq: user not found")

// maxCredentialLength is the limit on a user's name and on a password, in bytes.
const maxCredentialLength = 1024

// User is an ACL account. Its name is the access key, and its password the secret key.
type User struct {
	Name     string `json:"name"`
	Admin    bool   `json:"admin"`
	Disabled bool   `json:"disabled"`
	Rules    []Rule `json:"rules"`

	// TrustedAddress is ACL 1.0's whiteRemoteAddress: requests from there need neither the password nor a rule.
	TrustedAddress string `json:"trustedAddress,omitempty"`

	// Nodes are those that have the user in this form. Every master and slave keeps its own users.
	Nodes []string `json:"nodes"`
}

// Password is a secret that prints and encodes as [Hidden].
type Password string

// Format hides the password from every fmt verb.
func (Password) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, Hidden) }

// MarshalText hides the password from JSON and from slog.
func (Password) MarshalText() ([]byte, error) { return []byte(Hidden), nil }

// UserSpec describes a user to create. ACL 1.0 wants a name and a password of at least 7 characters.
type UserSpec struct {
	Name     string
	Password Password
	Admin    bool // it may change the cluster, and needs no rules
}

// UserUpdate is a change to a user. A field left at its zero value keeps what the user has.
type UserUpdate struct {
	Name     string
	Password Password
	Admin    *bool
	Disabled *bool // only ACL 2.0 has it
}

// userAdmin lists and changes users and their rules.
type userAdmin struct {
	*brokerClient
}

// Users returns the users of all masters and slaves, by name. A user that
// differs between nodes is there once for each form. Passwords are never returned.
func (a *userAdmin) Users(ctx context.Context) ([]User, error) {
	defer a.running()()
	var r round
	return a.describeUsers(ctx, &r)
}

// User returns each form that one user has, as in [Admin.Users]. As a rule there is one.
func (a *userAdmin) User(ctx context.Context, name string) ([]User, error) {
	defer a.running()()
	var r round
	users, err := a.describeUsers(ctx, &r)
	if err != nil && !errors.Is(err, ErrPartial) {
		return nil, err
	}
	if users = slices.DeleteFunc(users, func(u User) bool { return u.Name != strings.TrimSpace(name) }); len(users) == 0 {
		return nil, r.missing(noSuchUser(name))
	}
	return users, err
}

func noSuchUser(name string) error { return fmt.Errorf("%w: %q", ErrUserNotFound, name) }

func (a *userAdmin) describeUsers(ctx context.Context, r *round) ([]User, error) {
	all, byNode, err := a.readUsers(ctx, r)
	if err != nil {
		return nil, err
	}
	forms := map[string][]acl.User{}
	holders := map[string][][]string{} // of each form
	for _, n := range all {
		for name, user := range byNode[n] {
			i := slices.IndexFunc(forms[name], func(form acl.User) bool { return reflect.DeepEqual(form, user) })
			if i < 0 {
				i, forms[name], holders[name] = len(forms[name]), append(forms[name], user), append(holders[name], nil)
			}
			holders[name][i] = append(holders[name][i], n.String())
		}
	}
	var users []User
	for _, name := range sortedKeys(forms) {
		for i, u := range forms[name] {
			users = append(users, User{
				Name: name, Admin: u.Admin, Disabled: u.Disabled, TrustedAddress: u.TrustedAddress,
				Rules: describeRules(a.namespace, u.Rules), Nodes: holders[name][i],
			})
		}
	}
	return users, r.err()
}

func (a *userAdmin) readUsers(ctx context.Context, r *round) (nodes, map[node]map[string]acl.User, error) {
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return nil, nil, err
	}
	byNode := map[node]map[string]acl.User{}
	r.each(all, func(n node) error {
		_, users, err := a.usersOn(ctx, n)
		r.collect(func() { byNode[n] = users })
		return err
	})
	return all, byNode, nil
}

func (a *userAdmin) usersOn(ctx context.Context, n node) (userStore, map[string]acl.User, error) {
	store, err := a.storeOf(ctx, n)
	if err != nil {
		return nil, nil, err
	}
	users, err := store.list(ctx)
	return store, users, err
}

// PlanCreateUser plans to create a user with no rules on every master and slave. A node
// that has just that user is left as it is. One that has another of that name is an error.
func (a *userAdmin) PlanCreateUser(ctx context.Context, spec UserSpec) (*Plan, error) {
	defer a.running()()
	wanted := acl.User{Name: strings.TrimSpace(spec.Name), Password: string(spec.Password), Admin: spec.Admin}
	if err := cmp.Or(checkCredential("Name", wanted.Name), checkCredential("Password", wanted.Password)); err != nil {
		return nil, err
	}
	if strings.ContainsFunc(wanted.Name, func(r rune) bool { return r == ':' || unicode.IsSpace(r) }) {
		return nil, invalid.Fieldf("Name", "%q has a colon or a space", wanted.Name)
	}
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return nil, err
	}
	return a.newUserPlan(ctx, new(round), all, wanted.Name, func(_ *edit, old acl.User) (acl.User, error) {
		if old.Name == "" {
			return wanted, nil
		}
		return old, invalid.Unless(old.Password == wanted.Password && old.Admin == wanted.Admin, "Name", fmt.Sprintf("the user %q exists; update it instead", old.Name))
	})
}

// checkCredential never repeats the text, which may be a password.
func checkCredential(field, text string) error {
	switch {
	case text == "":
		return invalid.Fieldf(field, "it is empty")
	case len(text) > maxCredentialLength:
		return invalid.Fieldf(field, "it has %d bytes, and the limit is %d", len(text), maxCredentialLength)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) || text != strings.TrimSpace(text):
		return invalid.Fieldf(field, "it has a control character, bytes that are not UTF-8, or a space at either end")
	}
	return nil
}

// PlanUserUpdate plans to change a user's password, or whether it is an admin or disabled. It keeps the rules.
func (a *userAdmin) PlanUserUpdate(ctx context.Context, update UserUpdate) (*Plan, error) {
	defer a.running()()
	if err := checkCredential("Password", string(update.Password)); err != nil && update.Password != "" {
		return nil, err
	}
	update.Admin, update.Disabled = pinned(update.Admin), pinned(update.Disabled)
	return a.planForUser(ctx, update.Name, func(e *edit, u acl.User) (acl.User, error) {
		if update.Password != "" && string(update.Password) != u.Password {
			u.Password = string(update.Password)
			e.warnf("Clients that sign with the old password are refused at once.")
		}
		override(&u.Admin, update.Admin)
		override(&u.Disabled, update.Disabled)
		return u, nil
	})
}

// PlanDeleteUser plans to delete a user with its rules, in every namespace. It refuses to delete a node's last admin.
func (a *userAdmin) PlanDeleteUser(ctx context.Context, name string) (*Plan, error) {
	defer a.running()()
	name = strings.TrimSpace(name)
	var r round
	all, err := a.findUser(ctx, &r, name)
	if err != nil {
		return nil, err
	}
	return a.newUserPlan(ctx, &r, all, name, func(*edit, acl.User) (acl.User, error) { return acl.User{}, nil })
}

// findUser returns all nodes, if any of them has the user.
func (a *userAdmin) findUser(ctx context.Context, r *round, name string) (nodes, error) {
	if err := required("Name", name); err != nil {
		return nil, err
	}
	all, byNode, err := a.readUsers(ctx, r)
	if err == nil && !slices.ContainsFunc(all, func(n node) bool { return byNode[n][name].Name != "" }) {
		err = r.missing(noSuchUser(name))
	}
	return all, err
}

// A userChange returns what a user should become. A user with no Name is one that does not exist.
type userChange func(e *edit, old acl.User) (acl.User, error)

// planForUser plans a change to a user that exists. A node that lacks it fails.
func (a *userAdmin) planForUser(ctx context.Context, name string, change userChange) (*Plan, error) {
	name = strings.TrimSpace(name)
	var r round
	all, err := a.findUser(ctx, &r, name)
	if err != nil {
		return nil, err
	}
	return a.newUserPlan(ctx, &r, all, name, func(e *edit, old acl.User) (acl.User, error) {
		if old.Name == "" {
			return old, noSuchUser(name)
		}
		return change(e, old)
	})
}

// newUserPlan makes a plan that changes one node at a time. RocketMQ 4 brokers that run from
// one directory share their file of users, and two that write it at once corrupt it.
func (a *userAdmin) newUserPlan(ctx context.Context, r *round, all nodes, name string, change userChange) (*Plan, error) {
	plan, err := newPlan(ctx, r, all, a.userEditor(name, change))
	if plan != nil {
		plan.inTurn = true
	}
	return plan, err
}

func (a *userAdmin) userEditor(name string, change userChange) editor {
	return func(ctx context.Context, n node) (e edit, err error) {
		store, users, err := a.usersOn(ctx, n)
		if err != nil {
			return e, err
		}
		old := users[name]
		wanted, err := change(&e, old)
		if err == nil && wanted.Name != "" {
			wanted, err = store.fit(&e, old, wanted)
		}
		if err != nil {
			return e, err
		}
		users[name] = wanted
		if isActiveAdmin(old) && !slices.ContainsFunc(slices.Collect(maps.Values(users)), isActiveAdmin) {
			return e, invalid.Fieldf("Name", "%q is its last admin, and without one nobody could manage it", name)
		}
		compareUsers(&e, old, wanted)
		e.write = func(ctx context.Context) error {
			if wanted.Name == "" {
				return store.delete(ctx, name)
			}
			return store.put(ctx, old, wanted)
		}
		return e, nil
	}
}

func isActiveAdmin(u acl.User) bool { return u.Admin && !u.Disabled }

// compareUsers names resources as the broker does, with their namespace, since a user belongs to none.
func compareUsers(e *edit, old, wanted acl.User) {
	if comesOrGoes := e.compare("user", old.Name, wanted.Name); !comesOrGoes && old.Password != wanted.Password {
		e.changes = append(e.changes, Change{Setting: "password", Old: Hidden, New: Hidden})
	}
	e.compare("admin", old.Admin, wanted.Admin)
	e.compare("disabled", old.Disabled, wanted.Disabled)
	for _, rule := range changedRules(old, wanted) {
		e.compare(rule.Resource, old.Rule(rule.Resource, rule.Fallback), rule)
	}
}

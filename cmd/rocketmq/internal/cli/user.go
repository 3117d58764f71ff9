package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

// userCommands are those under "user" and "acl".
type userCommands struct{ *app }

func (a userCommands) userCommand() *cobra.Command {
	return family("user", "List, show, create, update and delete ACL users",
		a.adminCommand("list", "List the users", func(ctx context.Context, client *admin.Admin, _ []string) error {
			users, err := a.readUsers(ctx, client, nil)
			return show(a.app, users, err, func() { a.print(userTable(users)) })
		}),
		a.adminCommand("show USER", "Show a user and its rules", func(ctx context.Context, client *admin.Admin, args []string) error {
			users, err := a.readUsers(ctx, client, args)
			return show(a.app, users, err, func() { a.print(userTable(users), ruleTable(users)) })
		}),
		a.createUserCommand(),
		a.updateUserCommand(),
		a.planCommand("delete USER", "Delete a user and its rules", func(ctx context.Context, client *admin.Admin, args []string) (*admin.Plan, error) {
			return client.PlanDeleteUser(ctx, args[0])
		}),
	)
}

// readUsers reads the user that args names, or else all.
func (a userCommands) readUsers(ctx context.Context, client *admin.Admin, args []string) ([]admin.User, error) {
	return await(a.app, "reading the users", func() ([]admin.User, error) {
		if len(args) > 0 {
			return client.User(ctx, args[0])
		}
		return client.Users(ctx)
	})
}

func userTable(users []admin.User) *table {
	t := newTable("USER", "ADMIN", "RULES", "NODES", "NOTE")
	for i, u := range users {
		var notes []string
		if u.Disabled {
			notes = append(notes, "DISABLED")
		}
		if u.TrustedAddress != "" {
			notes = append(notes, "needs no password from "+u.TrustedAddress)
		}
		if i > 0 && users[i-1].Name == u.Name || i+1 < len(users) && users[i+1].Name == u.Name {
			notes = append(notes, "DIFFERS BETWEEN NODES")
		}
		t.row(u.Name, u.Admin, len(u.Rules), list(u.Nodes), list(notes))
	}
	return t
}

func (a userCommands) createUserCommand() *cobra.Command {
	var spec admin.UserSpec
	source := passwordSource{app: a.app}
	c := a.planCommand("create NAME", "Create a user on every broker", func(ctx context.Context, client *admin.Admin, args []string) (_ *admin.Plan, err error) {
		spec.Name = args[0]
		if spec.Password, err = source.read(ctx); err != nil {
			return nil, err
		}
		return client.PlanCreateUser(ctx, spec)
	})
	c.Long = c.Short + ". " + passwordHelp
	c.Flags().BoolVar(&spec.Admin, "admin", false, "let it change the cluster")
	source.addFlags(c)
	return c
}

func (a userCommands) updateUserCommand() *cobra.Command {
	var c *cobra.Command
	var newPassword bool
	source := passwordSource{app: a.app}
	c = a.planCommand("update USER", "Change a user's password, or whether it is an admin or disabled", func(ctx context.Context, client *admin.Admin, args []string) (_ *admin.Plan, err error) {
		update := admin.UserUpdate{Name: args[0], Admin: givenBool(c, "admin"), Disabled: givenBool(c, "disabled")}
		if newPassword || source.chosen() {
			if update.Password, err = source.read(ctx); err != nil {
				return nil, err
			}
		}
		return client.PlanUserUpdate(ctx, update)
	})
	c.Long = c.Short + ". " + passwordHelp
	c.Flags().Bool("admin", false, "let it change the cluster, or with =false not")
	c.Flags().Bool("disabled", false, "refuse all its requests, or with =false not (ACL 2.0)")
	c.Flags().BoolVar(&newPassword, "new-password", false, "change the password, to "+passwordVariable+" or to one that is asked for")
	source.addFlags(c)
	c.MarkFlagsOneRequired("admin", "disabled", "new-password", "password-stdin", "password-file")
	return c
}

func (a userCommands) aclCommand() *cobra.Command {
	grant := a.ruleCommand("grant USER", "Allow a user actions on topics and groups, or deny them", (*admin.Admin).PlanGrant)
	grant.MarkFlagsOneRequired("actions", "deny")
	return family("acl", "List, grant and revoke the users' rules",
		a.adminCommand("list [USER]", "List the rules", func(ctx context.Context, client *admin.Admin, args []string) error {
			users, err := a.readUsers(ctx, client, args)
			return show(a.app, users, err, func() { a.print(ruleTable(users)) })
		}),
		grant,
		a.ruleCommand("revoke USER", "Take actions out of a user's rules, or without --actions the whole rules", (*admin.Admin).PlanRevoke),
	)
}

func ruleTable(users []admin.User) *table {
	t := newTable("USER", "RESOURCE", "DECISION", "ACTIONS", "FROM", "NODES", "NOTE")
	for _, u := range users {
		for _, r := range u.Rules {
			decision, notes := "allow", []string(nil)
			if r.Deny {
				decision = "deny"
			}
			if r.Fallback {
				notes = append(notes, "only where no other rule matches")
			}
			if r.Global {
				notes = append(notes, "reaches beyond the namespace")
			}
			t.row(u.Name, r.Resource, decision, list(r.Actions), list(r.SourceIPs), list(u.Nodes), list(notes))
		}
	}
	return t
}

func (a userCommands) ruleCommand(use, short string, plan func(*admin.Admin, context.Context, string, ...admin.Rule) (*admin.Plan, error)) *cobra.Command {
	var c *cobra.Command
	var topics, groups, resources, actions, sources []string
	var deny bool
	c = a.planCommand(use, short, func(ctx context.Context, client *admin.Admin, args []string) (*admin.Plan, error) {
		// An empty flag, as from a shell variable that is not set, would widen the change.
		for flag, typed := range map[string][]string{"actions": actions, "from": sources} {
			if c.Flags().Changed(flag) && len(words(typed)) == 0 {
				return nil, usagef("--%s is empty", flag)
			}
		}
		rule := admin.Rule{Actions: words([]string{strings.ReplaceAll(strings.Join(actions, " "), "|", " ")}), Deny: deny, SourceIPs: words(sources)}
		if deny && len(rule.Actions) == 0 {
			rule.Actions = []string{"All"}
		}
		var rules []admin.Rule
		for _, rule.Resource = range slices.Concat(prefixed("Topic:", topics), prefixed("Group:", groups), words(resources)) {
			rules = append(rules, rule)
		}
		return plan(client, ctx, args[0], rules...)
	})
	c.Flags().StringSliceVar(&topics, "topic", nil, "`topics`; * is all, and on ACL 2.0 order* is a prefix")
	c.Flags().StringSliceVar(&groups, "group", nil, "consumer `groups`, in the same forms")
	c.Flags().StringSliceVar(&resources, "resource", nil, "other `resources` of ACL 2.0: Cluster:NAME or *")
	c.Flags().StringSliceVar(&actions, "actions", nil, "`actions`: Pub, Sub or All, and on ACL 2.0 also Get, Create, Update, Delete and List")
	c.Flags().BoolVar(&deny, "deny", false, "the rules are ones that deny")
	if strings.HasPrefix(use, "grant") {
		c.Flags().StringSliceVar(&sources, "from", nil, "only for clients at these IP `addresses` or CIDR ranges (ACL 2.0)")
	}
	c.MarkFlagsOneRequired("topic", "group", "resource")
	return c
}

func prefixed(prefix string, typed []string) (resources []string) {
	for _, name := range words(typed) {
		resources = append(resources, prefix+name)
	}
	return resources
}

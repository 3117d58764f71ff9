// Package cli implements the subcommands of the rocketmq command: their flags,
// their confirmations, and their output as tables or JSON.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

// The exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitNotFound    = 3
	exitPartial     = 4
	exitDenied      = 5
	exitUnconfirmed = 6
	exitInterrupted = 130
)

const about = `Operate an Apache RocketMQ cluster, or run an embedded one.

Exit codes: 0 done, 1 failed, 2 bad usage, 3 not found, 4 only partly done
or listed, 5 access denied, 6 not confirmed, 130 interrupted.`

var (
	errUnconfirmed = errors.New("nothing was changed")
	errNoMatch     = errors.New("no message found")
	errUnsaved     = errors.New("the cluster's latest changes may be lost")
)

// app is one run of the program.
type app struct {
	in       io.Reader
	out, log io.Writer // results, and all that is not a result
	json     bool
	yes      bool
	connection

	started  bool  // the arguments were understood
	writeErr error // the first failure to write a result
}

// Run runs a command and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{in: stdin, out: stdout, log: stderr}
	root := &cobra.Command{Use: "rocketmq", Long: about, Version: version(), SilenceErrors: true, SilenceUsage: true}
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON in place of tables")
	a.addFlags(root.PersistentFlags())
	root.AddCommand(
		devCommand(a), consoleCommand(a), sendCommand(a), consumeCommand(a),
		clusterCommand(a), topicCommands{a}.topicCommand(), groupCommands{a}.groupCommand(), messageCommands{a}.messageCommand(), messageCommands{a}.deadLetterCommand(),
		brokerCommands{a}.brokerCommand(), userCommands{a}.userCommand(), userCommands{a}.aclCommand(),
	)

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		err = a.writeErr
	}
	if err == nil {
		return 0
	}
	if errors.Is(err, rocketmq.ErrNoNameServer) {
		err = usagef("no name server: give --namesrv HOST:PORT or set NAMESRV_ADDR")
	}
	if bad, ok := errors.AsType[*rocketmq.InvalidError](err); ok && strings.HasPrefix(bad.Field, "TLSFiles.") {
		err = usagef("%s", tlsFlags.Replace(bad.Field+": "+bad.Reason))
	}
	if !a.started {
		fmt.Fprintf(stderr, "rocketmq: %s\nRun '%s --help' for usage.\n", strings.TrimSpace(human.Text(err.Error())), command.CommandPath())
		return exitUsage
	}
	fmt.Fprintln(stderr, "rocketmq:", human.Error(err))
	return exitCode(ctx, err)
}

func exitCode(ctx context.Context, err error) int {
	is := func(target error) bool { return errors.Is(err, target) }
	_, misused := errors.AsType[usageError](err)
	switch {
	case is(errUnsaved):
		return exitFailed
	case ctx.Err() != nil:
		return exitInterrupted
	case is(admin.ErrPartial):
		return exitPartial
	case misused || is(rocketmq.ErrInvalid):
		return exitUsage
	case is(rocketmq.ErrAccessDenied):
		return exitDenied
	case is(rocketmq.ErrTopicNotFound) || is(rocketmq.ErrGroupNotFound) || is(admin.ErrMessageNotFound) || is(admin.ErrUserNotFound) || is(errNoMatch):
		return exitNotFound
	case is(errUnconfirmed):
		return exitUnconfirmed
	default:
		return exitFailed
	}
}

type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// usable reports whether a result came with err.
func usable(err error) bool { return err == nil || errors.Is(err, admin.ErrPartial) }

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// command makes a command from a use line such as "send TOPIC [BODY]", which
// also says how many arguments it takes and how to complete them.
func (a *app) command(use, short string, run func(ctx context.Context, args []string) error) *cobra.Command {
	params := strings.Fields(use)[1:]
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < len(params)-strings.Count(use, "[") {
				return fmt.Errorf("%s is missing", params[len(args)])
			}
			if len(args) > len(params) && !strings.Contains(use, "...") {
				return fmt.Errorf("%q is one argument too many", args[len(params)])
			}
			return nil
		},
		ValidArgsFunction: func(c *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) < len(params) {
				return a.complete(params[len(args)])(c, args, typed)
			}
			return nil, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(c *cobra.Command, args []string) error {
			a.started = true
			for i := range args {
				if params[min(i, len(params)-1)] != "[BODY]" {
					args[i] = strings.TrimSpace(args[i])
				}
			}
			a.noteFutureTimes(c.Flags())
			return run(c.Context(), args)
		},
	}
}

// adminCommand is command with an admin client.
func (a *app) adminCommand(use, short string, run func(ctx context.Context, client *admin.Admin, args []string) error) *cobra.Command {
	return a.command(use, short, func(ctx context.Context, args []string) error {
		client, err := a.admin()
		if err != nil {
			return err
		}
		defer client.Close()
		return run(ctx, client, args)
	})
}

// family is a command that only holds others. Unlike cobra's own, it fails on an unknown one.
func family(name, short string, members ...*cobra.Command) *cobra.Command {
	c := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(c *cobra.Command, _ []string) error { return c.Help() }}
	c.AddCommand(members...)
	return c
}

// complete offers the cluster's names for a TOPIC, a GROUP or a BROKER.
func (a *app) complete(param string) cobra.CompletionFunc {
	list := map[string]func(*admin.Admin, context.Context) ([]string, error){
		"TOPIC": (*admin.Admin).TopicNames, "GROUP": (*admin.Admin).GroupNames, "BROKER": brokerNames,
	}[param]
	return func(c *cobra.Command, _ []string, typed string) (matches []string, _ cobra.ShellCompDirective) {
		if client, err := a.admin(); err == nil && list != nil {
			defer client.Close()
			names, _ := list(client, c.Context())
			for _, name := range names {
				if strings.HasPrefix(name, typed) {
					matches = append(matches, human.Line(name))
				}
			}
		}
		return matches, cobra.ShellCompDirectiveNoFileComp
	}
}

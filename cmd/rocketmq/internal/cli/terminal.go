package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/human"
)

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// destructive gives a command the flag that answers [app.confirm].
func (a *app) destructive(c *cobra.Command) *cobra.Command {
	c.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask first")
	return c
}

// confirm returns nil if the user agrees. An answer piped in is not the user's.
func (a *app) confirm(ctx context.Context, format string, args ...any) error {
	question := human.Line(fmt.Sprintf(format, args...))
	if a.yes {
		return nil
	}
	if !isTerminal(a.in) {
		return fmt.Errorf("%s There is no terminal to ask, so %w; add --yes", question, errUnconfirmed)
	}
	fmt.Fprint(a.log, question, " [y/N] ")
	answer, err := interruptible(ctx, func() (string, error) { return bufio.NewReader(a.in).ReadString('\n') })
	if answer = strings.ToLower(strings.TrimSpace(answer)); err != nil || answer != "y" && answer != "yes" {
		return errUnconfirmed
	}
	return nil
}

// interruptible abandons a read of standard input, which cannot be cancelled, when ctx ends. The program exits then.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// progress reports on work that lasts over a second: in place on a terminal, and otherwise a line every five.
// The work may count its steps. Call stop before printing results.
func (a *app) progress(doing string) (steps *atomic.Int64, stop func()) {
	steps = new(atomic.Int64)
	began, live, done := time.Now(), isTerminal(a.log), make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		const eraseLine = "\r\x1b[K"
		for pause := time.Second; ; {
			select {
			case <-time.After(pause):
			case <-done:
				if live && pause != time.Second {
					fmt.Fprint(a.log, eraseLine)
				}
				return
			}
			status := fmt.Sprintf("%s… %v", doing, time.Since(began).Round(time.Second))
			if n := steps.Load(); n > 0 {
				status += fmt.Sprintf(", %d so far", n)
			}
			if live {
				pause = 200 * time.Millisecond
				fmt.Fprint(a.log, eraseLine, status)
			} else {
				pause = 5 * time.Second
				fmt.Fprintln(a.log, status)
			}
		}
	})
	return steps, sync.OnceFunc(func() {
		close(done)
		reporter.Wait()
	})
}

// await is [app.progress] for a single call.
func await[T any](a *app, doing string, call func() (T, error)) (T, error) {
	_, stop := a.progress(doing)
	defer stop()
	return call()
}

// moment is a flag that holds a time.
type moment struct{ time *time.Time }

func (m moment) String() string { return "" }
func (m moment) Type() string   { return "time" }

func (m moment) Set(text string) (err error) {
	*m.time, err = human.ParseMoment(text, time.Now())
	return err
}

func (a *app) noteFutureTimes(flags *pflag.FlagSet) {
	flags.Visit(func(flag *pflag.Flag) {
		if m, ok := flag.Value.(moment); ok {
			if future := human.Future(*m.time, time.Now()); future != "" {
				a.notef("Warning: --%s %s.", flag.Name, future)
			}
		}
	})
}

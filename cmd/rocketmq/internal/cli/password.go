package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

const (
	passwordVariable = "ROCKETMQ_NEW_PASSWORD"
	passwordHelp     = "The password comes from --password-stdin, --password-file or " + passwordVariable + ", or else is asked for on the terminal."
	maxPasswordFile  = 4 << 10
)

// passwordSource says where a user's new password comes from. That is never an argument, which other users could see.
type passwordSource struct {
	*app
	stdin bool
	file  string
}

func (s *passwordSource) addFlags(c *cobra.Command) {
	c.Flags().BoolVar(&s.stdin, "password-stdin", false, "read the password from standard input")
	c.Flags().StringVar(&s.file, "password-file", "", "read the password from this `file`")
	c.MarkFlagsMutuallyExclusive("password-stdin", "password-file")
}

func (s *passwordSource) chosen() bool { return s.stdin || s.file != "" }

// read leaves out the spaces and line ends that editors put around the text.
func (s *passwordSource) read(ctx context.Context) (admin.Password, error) {
	text, err := s.readText(ctx)
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = usagef("the password is empty")
	}
	return admin.Password(text), err
}

func (s *passwordSource) readText(ctx context.Context) (string, error) {
	switch variable := os.Getenv(passwordVariable); {
	case s.file != "":
		file, err := os.Open(s.file)
		if err != nil {
			return "", usagef("--password-file: %w", err)
		}
		defer file.Close()
		return readPassword(ctx, file)
	case s.stdin && !isTerminal(s.in):
		return readPassword(ctx, s.in)
	case !s.stdin && variable != "":
		return variable, nil
	case isTerminal(s.in):
		return s.ask(ctx, int(s.in.(*os.File).Fd()))
	default:
		return "", usagef("there is no terminal to ask for the password; use --password-stdin, --password-file or %s", passwordVariable)
	}
}

func readPassword(ctx context.Context, from io.Reader) (string, error) {
	content, err := interruptible(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(asUTF8(from), maxPasswordFile+1)) })
	if len(content) > maxPasswordFile {
		return "", usagef("the password has more than %d bytes", maxPasswordFile)
	}
	return string(content), err
}

// ask asks twice, with the echo off.
func (s *passwordSource) ask(ctx context.Context, terminal int) (string, error) {
	state, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(terminal, state) }() // an interrupted read would leave the echo off
	var answers [2]string
	for i, prompt := range []string{"New password: ", "Again: "} {
		fmt.Fprint(s.log, prompt)
		answer, err := interruptible(ctx, func() ([]byte, error) { return term.ReadPassword(terminal) })
		if fmt.Fprintln(s.log); err != nil {
			return "", err
		}
		answers[i] = string(answer)
	}
	if answers[0] != answers[1] {
		return "", usagef("the two passwords differ")
	}
	return answers[0], nil
}

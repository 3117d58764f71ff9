package suite_test

import (
	"bufio"
	"errors"
	"strings"
	"testing"
)

// agreesAfter runs a command on a terminal, and says yes once meanwhile has run behind its question.
func (sh shell) agreesAfter(meanwhile func(), args ...string) (stdout string) {
	sh.t.Helper()
	var out strings.Builder
	keyboard, terminal := newTerminal(sh.t)
	cmd := sh.command(args...)
	cmd.Stdin, cmd.Stdout = terminal, &out
	log, err := cmd.StderrPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		sh.t.Fatal(err)
	}
	if said, err := bufio.NewReader(log).ReadString(']'); err != nil {
		sh.t.Fatalf("%q asked nothing: %s", args, said)
	}
	meanwhile()
	_, err = keyboard.WriteString("y\n")
	if err := errors.Join(err, cmd.Wait()); err != nil {
		sh.t.Fatalf("%q: %v\n%s", args, err, &out)
	}
	return out.String()
}

func TestCommandDoesWhatItAskedAboutAndNoMore(t *testing.T) {
	inShell(t, 1, func(t *testing.T, d *desk, sh shell) {
		counted := d.giveUp(d.queue(0), 2)
		sh.shows(sh.agreesAfter(func() { d.giveUp(d.queue(0), 1) }, "dlq", "resend", d.group, "--all"), "Resent 2 of 2")
		d.wantSame("resent", d.resentBodies(), counted)

		d.sendTo(d.queue(0), 2)
		sh.shows(sh.agreesAfter(func() { d.sendTo(d.queue(0), 8) }, "group", "reset", d.group, d.topic, "--to=last"), "3 5 skips 2 messages")
		d.wantCommitted(5)
	})
}

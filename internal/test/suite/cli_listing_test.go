package suite_test

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestCommandPagesByCursor(t *testing.T) {
	inShell(t, 2, func(t *testing.T, d *desk, sh shell) {
		sent := d.sendBursts(6)
		cursor := ""
		for direction, first := range map[string][]string{"earlier": nil, "later": {"--from=1h"}} {
			var got []string
			for args := first; ; args = []string{cursor} {
				rows, notes := sh.exits(0, append([]string{"message", "browse", d.topic, "--limit=10"}, args...)...)
				for row := range strings.Lines(rows) {
					if cells := strings.Fields(row); cells[0] != "STORED" {
						got = append(got, cells[len(cells)-1])
					}
				}
				next := regexp.MustCompile(`There are ` + direction + ` ones.* (--cursor=\S+)`).FindStringSubmatch(notes)
				if next == nil {
					break
				}
				cursor = next[1]
			}
			d.wantSame(direction, got, sent)
		}
		for _, args := range [][]string{{cursor + "x"}, {cursor, "--from=1h"}, {cursor, "--limit=0"}, {"--limit=-1"}} {
			sh.exits(2, append([]string{"message", "browse", d.topic}, args...)...)
		}
	})
}

func TestCommandExitsWith4WhenAListingIsCut(t *testing.T) {
	inShell(t, 2, func(t *testing.T, d *desk, sh shell) {
		sent := d.sendTo(d.queue(0), admin.MaxMatches+10, withKey("order"))
		d.awaitIndexed()
		rows, why := sh.exits(4, "message", "find", "order", "--topic", d.topic, "--json")
		if sh.shows(why, "more than 1024 messages match"); strings.Count(rows, "\n") != admin.MaxMatches {
			t.Errorf("it printed %d", strings.Count(rows, "\n"))
		}
		limit := "--limit=" + strconv.Itoa(len(sent))
		if got := printedBodies(jsonLines[printedMessage](sh, "message", "browse", d.topic, "--from=first", limit)); !slices.Equal(got, sent) {
			t.Errorf("a limit above one page gave %d", len(got))
		}

		d.sendTo(d.queue(1), 1)
		d.reshape("broker-a", 1, 2, remote.PermRead|remote.PermWrite)
		for _, args := range [][]string{{"--limit=2"}, {"--limit=2", "--from=first"}, {"--limit=0"}} {
			rows, why := sh.exits(4, append([]string{"message", "browse", d.topic}, args...)...)
			sh.shows(rows, "order")
			sh.shows(why, "broker-a: not everything is listed", "closed to reading (1 of 2)")
		}
	})
}

package broker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/enum"
)

var (
	versions   = enum.NewSet("Version", enum.Of(V5, "V5", string(V5)), enum.Of(V4, "V4", string(V4)))
	roles      = enum.NewSet("BrokerRole", enum.Of(AsyncMaster, "AsyncMaster", "async"), enum.Of(SyncMaster, "SyncMaster", "sync"))
	failovers  = enum.NewSet("Failover", enum.Of(Failover(""), "none"), enum.Of(Controller, "Controller"), enum.Of(DLedger, "DLedger"))
	flushTypes = enum.NewSet("FlushDiskType", enum.Of(AsyncFlush, "AsyncFlush", "async"), enum.Of(SyncFlush, "SyncFlush", "sync"))
	rightNames = enum.NewSet("Rights",
		enum.Of(Pub, "Pub"), enum.Of(Sub, "Sub"), enum.Of(Get, "Get"),
		enum.Of(Create, "Create"), enum.Of(Update, "Update"), enum.Of(Delete, "Delete"),
	)
)

// UnmarshalText takes the name or the value of a constant.
func (v *Version) UnmarshalText(text []byte) error { return versions.Parse(v, text) }

// UnmarshalText takes the name or the value of a constant, in any letter case.
func (r *Role) UnmarshalText(text []byte) error { return roles.Parse(r, text) }

// UnmarshalText takes the name of a constant, or "none", in any letter case.
func (f *Failover) UnmarshalText(text []byte) error { return failovers.Parse(f, text) }

// UnmarshalText takes the name or the value of a constant, in any letter case.
func (f *FlushType) UnmarshalText(text []byte) error { return flushTypes.Parse(f, text) }

// parseNames is for the loaders that fill a string type without calling its UnmarshalText.
func (c *Config) parseNames() error {
	return cmp.Or(
		c.Version.UnmarshalText([]byte(c.Version)),
		c.BrokerRole.UnmarshalText([]byte(c.BrokerRole)),
		c.Failover.UnmarshalText([]byte(c.Failover)),
		c.FlushDiskType.UnmarshalText([]byte(c.FlushDiskType)),
	)
}

// String returns the names of the rights, such as "Pub|Sub".
func (r Rights) String() string {
	var names []string
	for right := Pub; right != 0; right <<= 1 {
		if r&right != 0 {
			names = append(names, enum.Name(rightNames, right))
		}
	}
	return strings.Join(names, "|")
}

// MarshalText returns what String does.
func (r Rights) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText takes names in any letter case, with "|" or "," between them.
func (r *Rights) UnmarshalText(text []byte) error {
	var all Rights
	for name := range strings.SplitSeq(strings.ReplaceAll(string(text), ",", "|"), "|") {
		var right Rights
		if err := rightNames.Parse(&right, []byte(name)); err != nil {
			return err
		}
		all |= right
	}
	*r = all
	return nil
}

// shownUser is a User without its secret, and without the methods that hide it.
type shownUser struct {
	AccessKey      string
	Admin          bool
	Topics, Groups map[string]Rights
}

func (u User) shown() shownUser { return shownUser{u.AccessKey, u.Admin, u.Topics, u.Groups} }

// Format hides SecretKey from every fmt verb.
func (u User) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "%+v", u.shown()) }

// LogValue hides SecretKey from slog.
func (u User) LogValue() slog.Value { return slog.AnyValue(u.shown()) }

// MarshalJSON leaves SecretKey out.
func (u User) MarshalJSON() ([]byte, error) { return json.Marshal(u.shown()) }

// MarshalYAML leaves SecretKey out.
func (u User) MarshalYAML() (any, error) { return u.shown(), nil }

// MarshalText hides SecretKey from the other encoders, such as those of TOML.
func (u User) MarshalText() ([]byte, error) { return []byte(u.AccessKey), nil }

package admin

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// SettingsQuery says which broker settings to read. The zero value is all of them, without the secrets.
type SettingsQuery struct {
	Brokers     []string // names, which include the slaves, or addresses of single nodes. Default: all
	Keys        []string // as in broker.conf, in any letter case. Default: all
	ShowSecrets bool     // otherwise passwords and keys are [Hidden]
}

// NodeSettings is the settings of one broker process.
type NodeSettings struct {
	Node     string            `json:"node"` // as in [Result]
	Addr     string            `json:"addr"`
	Settings map[string]string `json:"settings"`
}

// BrokerUpdate is a change of broker settings.
type BrokerUpdate struct {
	Brokers  []string          // as in [SettingsQuery]. Default: all
	Settings map[string]string // by their keys in broker.conf
}

// settingsAdmin reads and changes the brokers' settings.
type settingsAdmin struct {
	*brokerClient
}

const delayLevelsSetting = "messageDelayLevel"

var (
	delayLevels = regexp.MustCompile(`^\d+[smhd]( \d+[smhd])*$`)

	secretKeys = regexp.MustCompile(`(?i)secret|password|passwd|credential|token|accessKey|initAuthenticationUser|ExporterHeader|socksProxyConfig`)

	// A running broker would register under the new value, and stay where it is.
	identityKeys = []string{"brokerClusterName", "brokerName", "brokerId", "brokerIP1", "listenPort"}
)

// shownValue hides a secret. A switch is none, whatever its name.
func shownValue(key, value string) string {
	if value != "" && !isBoolean(value) && secretKeys.MatchString(key) {
		return Hidden
	}
	return value
}

func isBoolean(value string) bool { return value == "true" || value == "false" }

// findKey returns a key as the broker spells it.
func findKey(settings map[string]string, typed string) (key string, known bool) {
	typed = strings.TrimSpace(typed)
	if _, known := settings[typed]; known {
		return typed, true
	}
	for _, key := range sortedKeys(settings) {
		if strings.EqualFold(key, typed) {
			return key, true
		}
	}
	return "", false
}

// BrokerSettings returns the settings that masters and slaves are running with. A key that none of them has is an error.
func (a *settingsAdmin) BrokerSettings(ctx context.Context, query SettingsQuery) ([]NodeSettings, error) {
	defer a.running()()
	chosen, err := a.namedNodes(ctx, query.Brokers)
	if err != nil {
		return nil, err
	}
	var r round
	answers, found := map[node]map[string]string{}, map[string]bool{}
	r.each(chosen, func(n node) error {
		settings, err := a.brokerSettings(ctx, n)
		if err == nil {
			r.collect(func() { answers[n] = settings })
		}
		return err
	})
	var described []NodeSettings
	for _, n := range chosen.where(func(n node) bool { return answers[n] != nil }) {
		shown, keys := map[string]string{}, query.Keys
		if len(keys) == 0 {
			keys = sortedKeys(answers[n])
		}
		for _, typed := range keys {
			if key, known := findKey(answers[n], typed); known {
				if found[typed], shown[key] = true, answers[n][key]; !query.ShowSecrets {
					shown[key] = shownValue(key, shown[key])
				}
			}
		}
		described = append(described, NodeSettings{Node: n.String(), Addr: n.addr, Settings: shown})
	}
	for _, typed := range query.Keys {
		if !found[typed] && len(described) > 0 {
			return nil, invalid.Fieldf("Keys", "no broker that answered has the setting %q", typed)
		}
	}
	return described, r.err()
}

// PlanBrokerUpdate plans to change settings of running masters and slaves, which
// also save them in their broker.conf. It refuses a key that one of them does not have.
func (a *settingsAdmin) PlanBrokerUpdate(ctx context.Context, update BrokerUpdate) (*Plan, error) {
	defer a.running()()
	if len(update.Settings) == 0 {
		return nil, invalid.Fieldf("Settings", "there are none")
	}
	chosen, err := a.namedNodes(ctx, update.Brokers)
	if err != nil {
		return nil, err
	}
	wanted := maps.Clone(update.Settings)
	return newPlan(ctx, new(round), chosen, func(ctx context.Context, n node) (edit, error) { return a.editSettings(ctx, n, wanted) })
}

func (a *settingsAdmin) editSettings(ctx context.Context, n node, wanted map[string]string) (e edit, err error) {
	settings, err := a.brokerSettings(ctx, n)
	if err != nil {
		return e, err
	}
	changed, seen := map[string]string{}, map[string]bool{}
	for _, typed := range sortedKeys(wanted) {
		key, known := findKey(settings, typed)
		if !known {
			return e, invalid.Fieldf("Settings", "it has no setting %q", typed)
		}
		if seen[key] {
			return e, invalid.Fieldf("Settings", "%s is given twice", key)
		}
		seen[key] = true
		value, err := checkSetting(key, settings[key], strings.TrimSpace(wanted[typed]))
		if err != nil {
			return e, err
		}
		if sameSetting(settings[key], value) {
			continue
		}
		changed[key] = value
		e.changes = append(e.changes, Change{Setting: key, Old: shownValue(key, settings[key]), New: shownValue(key, value)})
		if key != permissionSetting {
			e.warnf("A broker reads some settings only as it starts, such as thread pools, paths, ACL and messageDelayLevel. It shows the new value at once, and follows it after a restart.")
			continue
		}
		if permissionOf(changed)&remote.PermWrite == 0 {
			e.warnf(keyedSendsWarning)
		}
		if permissionOf(changed)&remote.PermRead == 0 {
			e.warnf("Consumers get no more messages from these brokers.")
		}
	}
	e.write = func(ctx context.Context) error { return a.writeSettings(ctx, n, changed) }
	return e, nil
}

// checkSetting returns a value as the broker spells it. It refuses those that a broker would take and be harmed by.
func checkSetting(key, old, value string) (string, error) {
	if isBoolean(old) {
		value = strings.ToLower(value)
	} else if key == "brokerRole" || key == "flushDiskType" {
		value = strings.ToUpper(value)
	} else if key == delayLevelsSetting {
		value = strings.Join(strings.Fields(strings.ToLower(value)), " ")
	}
	switch permission, err := strconv.Atoi(value); {
	case strings.ContainsFunc(value, unicode.IsControl):
		return "", invalid.Fieldf("Settings", "the value of %s has a control character", key)
	case isBoolean(old) && !isBoolean(value): // a broker reads any other word as false
		return "", invalid.Fieldf("Settings", "%s is true or false, not %q", key, value)
	case slices.Contains(identityKeys, key) && value != old:
		return "", invalid.Fieldf("Settings", "%s says where clients find the broker; change it in broker.conf and restart", key)
	case key == "brokerRole" && (old == "SLAVE") != (value == "SLAVE"):
		return "", invalid.Fieldf("Settings", "brokerRole cannot go from %s to %s while it runs; name a master by its address to leave its slaves out", old, value)
	case key == delayLevelsSetting && !delayLevels.MatchString(value):
		return "", invalid.Fieldf("Settings", `%s is a list such as "1s 5m 2h 1d"; with %q the broker would not start again`, key, value)
	case key == permissionSetting && (err != nil || permission < 0 || permission > 7):
		return "", invalid.Fieldf("Settings", "%s is 6 (read and write), 4 (read), 2 (write) or 0, not %q", key, value)
	}
	return value, nil
}

// sameSetting allows for a broker's own way to write a number: it gives 1 back as 1.0.
func sameSetting(x, y string) bool {
	if strings.Contains(x+y, ".") {
		first, errFirst := strconv.ParseFloat(x, 64)
		second, errSecond := strconv.ParseFloat(y, 64)
		return x == y || errFirst == nil && errSecond == nil && first == second
	}
	first, errFirst := strconv.ParseInt(x, 10, 64)
	second, errSecond := strconv.ParseInt(y, 10, 64)
	return x == y || errFirst == nil && errSecond == nil && first == second
}

// writeSettings sends a Java properties file, in which a backslash and all that is not ASCII must be escaped.
func (a *brokerClient) writeSettings(ctx context.Context, n node, settings map[string]string) error {
	var body []byte
	for _, key := range sortedKeys(settings) {
		for _, unit := range utf16.Encode([]rune(key + "=" + settings[key] + "\n")) {
			if unit == '\\' || unit > unicode.MaxASCII {
				body = fmt.Appendf(body, `\u%04x`, unit)
			} else {
				body = append(body, byte(unit))
			}
		}
	}
	_, err := a.session.Call(ctx, n.addr, remote.Command{Code: remote.UpdateBrokerConfig, Body: body}, nil)
	return err
}

func (a *brokerClient) namedNodes(ctx context.Context, brokers []string) (nodes, error) {
	all, err := a.clusterNodes(ctx)
	if err != nil {
		return nil, err
	}
	return all.named(brokers)
}

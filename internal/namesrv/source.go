// Package namesrv finds the addresses of a cluster's name servers, and the zone to ask them about.
package namesrv

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/redact"
)

// Source is where the addresses come from: a fixed list, or else a URL to poll.
type Source struct {
	Addrs []string
	URL   string

	// Instance is the id in a hosted cluster's address, "MQ_INST_….host:port". It is the default namespace.
	Instance string
}

// Find picks the first source that is set, in the order that ClientConfig documents.
func Find(cc rocketmq.ClientConfig) (Source, error) {
	for _, list := range []struct{ origin, text string }{
		{"NamesrvAddr", cc.NamesrvAddr},
		{"-Drocketmq.namesrv.addr", property("rocketmq.namesrv.addr")},
		{"NAMESRV_ADDR", os.Getenv("NAMESRV_ADDR")},
	} {
		addrs, err := ParseList(list.text)
		if err != nil {
			return Source{}, invalid.Field(list.origin, err.Error())
		}
		if len(addrs) > 0 {
			instance, err := instanceIn(list.origin, list.text)
			return Source{Addrs: addrs, Instance: instance}, err
		}
	}

	origin, endpoint := "NamesrvURL", strings.TrimSpace(cc.NamesrvURL)
	if domain := property("rocketmq.namesrv.domain"); endpoint == "" && domain != "" {
		domain = bareAddr(domain)
		if _, _, err := net.SplitHostPort(domain); err != nil {
			domain += ":8080"
		}
		origin = "-Drocketmq.namesrv.domain"
		if _, err := ParseList(domain); err != nil {
			return Source{}, invalid.Field(origin, "want host or host:port")
		}
		endpoint = "http://" + domain + "/rocketmq/" + cmp.Or(property("rocketmq.namesrv.domain.subgroup"), "nsaddr")
	}
	if endpoint == "" {
		return Source{}, fmt.Errorf("%w: set ClientConfig.NamesrvAddr, -Drocketmq.namesrv.addr, NAMESRV_ADDR or ClientConfig.NamesrvURL", rocketmq.ErrNoNameServer)
	}
	if u, err := url.Parse(endpoint); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return Source{}, invalid.Field(origin, "want an http:// or https:// URL")
	}
	return Source{URL: endpoint}, nil
}

// instancePattern matches an id only at the start of a host's name. The id keeps its case, as it goes into topic names.
var instancePattern = regexp.MustCompile(`(?:^|[^\w.-])(MQ_INST_\w+_\w+)\.`)

func instanceIn(origin, list string) (instance string, err error) {
	for _, match := range instancePattern.FindAllStringSubmatch(list, -1) {
		if instance != "" && match[1] != instance {
			return "", invalid.Fieldf(origin, "it names two instances, %.80q and %.80q", instance, match[1])
		}
		instance = match[1]
	}
	return instance, nil
}

// ParseList reads "host:port;host:port". Blanks, quotes and empty entries are
// ignored, and commas and line breaks separate entries too.
func ParseList(text string) ([]string, error) {
	var addrs []string
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(";,\r\n", r) }) {
		if entry = strings.TrimFunc(entry, isPadding); entry == "" {
			continue
		}
		host, port, err := net.SplitHostPort(bareAddr(entry))
		host, port = strings.TrimSpace(host), strings.TrimSpace(port)
		number, _ := strconv.Atoi(port)
		if err != nil || !hostPattern.MatchString(host) || number < 1 || number > 65535 {
			return nil, fmt.Errorf("%.80q is not host:port (put an IPv6 address in brackets, and ; between addresses)", redact.URL(entry))
		}
		if addr := net.JoinHostPort(host, strconv.Itoa(number)); !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs, nil
}

var hostPattern = regexp.MustCompile(`^[\w.:%-]+$`)

// isPadding includes quotes, which env files such as Docker's keep in the value.
func isPadding(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("\uFEFF\"'", r) }

// bareAddr drops the scheme with which hosted RocketMQ hands out addresses, as Java does.
func bareAddr(addr string) string {
	return strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(addr), "http://"), "/")
}

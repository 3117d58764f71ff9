package rocketmq

import (
	"context"
	"crypto/tls"
	"flag"
	"log/slog"
	"net"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/opaque"
)

// ClientConfig says how to reach a cluster. Every client's Config embeds it.
// The zero value of a field means its default.
//
// Every Config loads from YAML, JSON, TOML and the environment with the usual
// libraries. The fields that only code can set are tagged "-" for each of them.
//
// The name servers come from the first of these that is set:
//
//  1. NamesrvAddr
//  2. -Drocketmq.namesrv.addr=… among the program's arguments, or in JAVA_OPT or JAVA_OPTS
//  3. the environment variable NAMESRV_ADDR
//  4. NamesrvURL, or the URL made from -Drocketmq.namesrv.domain=…
type ClientConfig struct {
	// NamesrvAddr lists name servers as "host:port;host:port". A host is a name,
	// an IPv4 address or an IPv6 address in brackets.
	NamesrvAddr string

	// NamesrvURL is an HTTP endpoint that answers with such a list. It is asked
	// again every two minutes; a failed poll keeps the last list. Errors and printed
	// configs leave out its password and its query, but marshalled configs have them.
	NamesrvURL string

	// Connections lets the clients that are given the same value share their
	// connections, routes and heartbeats. Default: each client has its own.
	Connections *Connections `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// Namespace turns every topic and group into "<Namespace>%<name>" on the
	// wire. The application never sees the prefix. Default: the instance id in
	// a name server address of the form "MQ_INST_….host:port", if there is one.
	Namespace string

	// NamespaceV2 names the instance of a hosted RocketMQ 5 cluster. It travels
	// in every request's header, and changes no topic or group name.
	NamespaceV2 string

	// Zone is the zone that this client runs in.
	// Default: -Drocketmq.zone=…, or else the environment variable ROCKETMQ_ZONE.
	Zone string

	// ZoneMode has RocketMQ 5 name servers list only the brokers in Zone, and those that have no
	// master. The admin client ignores it. Default: -Drocketmq.zone.mode=true, or else ROCKETMQ_ZONE_MODE=true.
	ZoneMode bool

	// ClientID begins the id under which brokers list this client. A random part
	// follows it, so replicas may have the same one. It also names a broadcasting
	// member's offset file. Default: host name and process id.
	ClientID string

	// Credentials signs each request, for clusters with ACL. Give a
	// [Credentials] value, or a [CredentialsFunc] for keys that rotate.
	// Default: requests are not signed.
	Credentials CredentialsProvider `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// StaticCredentials stands in for Credentials, which no library can fill:
	// it is "credentials" in a file or the environment. Set only one of the two.
	StaticCredentials Credentials `envPrefix:"CREDENTIALS_" envconfig:"Credentials" json:"Credentials,omitzero" koanf:"Credentials" mapstructure:"Credentials" toml:"Credentials,omitempty" yaml:"credentials,omitempty"`

	// TLS encrypts the connections to name servers and brokers, and verifies
	// them as crypto/tls does. Default: plain TCP.
	TLS *tls.Config `env:"-" envPrefix:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// TLSFiles stands in for TLS in the same way, as "tls".
	TLSFiles TLSFiles `envPrefix:"TLS_" envconfig:"TLS" json:"TLS,omitzero" koanf:"TLS" mapstructure:"TLS" toml:"TLS,omitempty" yaml:"tls,omitempty"`

	// VIPChannel moves sends, send-backs, commits and locks to each broker's
	// second port, which is its main port minus 2, away from the pulls.
	VIPChannel bool

	// AllowStackDump lets a consumer answer a broker's request for the stacks of all
	// the process's goroutines, as "mqadmin consumerStatus -s" makes it. Taking them stops
	// the process for a moment, and shows its code to whoever may ask the broker. Default: off.
	AllowStackDump bool

	// MaxInflatedSize is the most bytes that a compressed body may expand to.
	// A larger one counts as undecodable. At most 1 GiB. Default: 32 MiB.
	MaxInflatedSize int

	// RequestTimeout bounds a dial, and any request that is not a send or a
	// long poll. At most an hour. Default: 3 s.
	RequestTimeout time.Duration

	// PollNameServerInterval is how often routes are refreshed. At most a day.
	// Default: 30 s.
	PollNameServerInterval time.Duration

	// HeartbeatBrokerInterval is how often a client renews its group
	// membership, and a consumer repeats its commits. Brokers drop a member
	// after 120 s, so at most 60 s. Default: 30 s.
	HeartbeatBrokerInterval time.Duration

	// Dial opens every connection, NamesrvURL's too. Default: a net.Dialer.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error) `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// Logger receives the client's log. Default: logrus's standard logger.
	Logger *slog.Logger `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`

	// Hooks observe the client, in the order given.
	Hooks []Hooks `env:"-" ignored:"true" json:"-" koanf:"-" mapstructure:"-" toml:"-" yaml:"-"`
}

// Connections is shared by clients through [ClientConfig.Connections]. Make one
// with new(Connections), and do not copy it. It needs no Close: the last client
// to shut down ends the connections, and the value can then be used again.
//
// Clients share only if their ClientConfigs agree in all but ClientID, VIPChannel,
// AllowStackDump, MaxInflatedSize, Logger and Hooks. Two TLS pointers, Dial functions or
// CredentialsFuncs agree only if one was assigned from the other, so make one
// ClientConfig and copy it. Two TLSFiles agree if their files had the same contents.
// A client that differs gets connections of its own.
type Connections opaque.Value

// RegisterFlags makes fs accept -Drocketmq.namesrv.addr=… and the domain and zone
// properties, which the flag package would otherwise refuse as unknown. Clients
// read the values from the program's arguments. A nil fs means flag.CommandLine.
func RegisterFlags(fs *flag.FlagSet) {
	if fs == nil {
		fs = flag.CommandLine
	}
	fs.String("Drocketmq.namesrv.addr", "", "RocketMQ name servers, as `host:port;host:port`")
	fs.String("Drocketmq.namesrv.domain", "", "`host` of the HTTP endpoint that lists the name servers")
	fs.String("Drocketmq.namesrv.domain.subgroup", "", "last path `element` of that endpoint (default nsaddr)")
	fs.String("Drocketmq.zone", "", "`name` of the zone that this process runs in")
	fs.String("Drocketmq.zone.mode", "", "`true` to use only the brokers in that zone")
}

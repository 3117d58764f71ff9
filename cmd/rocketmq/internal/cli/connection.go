package cli

import (
	"cmp"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
)

// connection is the flags that say how to reach the cluster.
type connection struct {
	flags   *pflag.FlagSet
	timeout time.Duration
}

func (c *connection) addFlags(flags *pflag.FlagSet) {
	c.flags = flags
	flags.StringP("namesrv", "n", "", "name servers, as `host:port;host:port` (NAMESRV_ADDR)")
	flags.DurationVar(&c.timeout, "timeout", 5*time.Second, "how long to wait for each answer")
	flags.Bool("tls", false, "use TLS, verified by the system's authorities (ROCKETMQ_TLS)")
	for name, usage := range map[string]string{
		"namesrv-url":    "`URL` that lists the name servers",
		"namespace":      "`prefix` of topics and groups",
		"cluster":        "keep admin commands to the brokers of this `cluster`",
		"trace-topic":    "`topic` of the message trace, if it is not RocketMQ's own",
		"access-key":     "ACL `user`",
		"secret-key":     "ACL `password`; other users can see a flag, so prefer the variable",
		"security-token": "`token` of temporary keys",
		"tls-ca":         "use TLS, verified by the authorities in this PEM `file`",
		"tls-cert":       "use TLS, with the client certificate in this PEM `file`",
		"tls-key":        "PEM `file` with that certificate's key",
	} {
		flags.String(name, "", usage+" ("+variable(name)+")")
	}
}

func variable(flag string) string {
	return "ROCKETMQ_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// setting reads the environment only now: as a flag's default, a secret would show in the help.
func (c *connection) setting(name string) string {
	if flag := c.flags.Lookup(name); flag.Changed {
		return strings.TrimSpace(flag.Value.String())
	}
	return strings.TrimSpace(os.Getenv(variable(name)))
}

func (a *app) clientConfig() (cc rocketmq.ClientConfig, err error) {
	cc = rocketmq.ClientConfig{
		NamesrvAddr: a.flags.Lookup("namesrv").Value.String(), NamesrvURL: a.setting("namesrv-url"),
		Namespace: a.setting("namespace"), RequestTimeout: a.timeout, Logger: a.logger(),
	}
	keys := rocketmq.Credentials{AccessKey: a.setting("access-key"), SecretKey: a.setting("secret-key"), SecurityToken: a.setting("security-token")}
	if keys != (rocketmq.Credentials{}) {
		if keys.AccessKey == "" || keys.SecretKey == "" {
			return cc, usagef("ACL needs both --access-key and --secret-key, or their variables")
		}
		cc.Credentials = keys
	}
	cc.TLSFiles, err = a.tlsFiles()
	return cc, err
}

func (a *app) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(a.log, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func (c *connection) tlsFiles() (rocketmq.TLSFiles, error) {
	files := rocketmq.TLSFiles{CAFile: c.setting("tls-ca"), CertFile: c.setting("tls-cert"), KeyFile: c.setting("tls-key")}
	on, err := strconv.ParseBool(strings.ToLower(cmp.Or(c.setting("tls"), "false")))
	if err != nil {
		return files, usagef("%s is neither true nor false", variable("tls"))
	}
	if on {
		files.Enabled = &on
	}
	return files, nil
}

// tlsFlags has an error name the flags that the user typed.
var tlsFlags = strings.NewReplacer("TLSFiles.", "", "CAFile", "--tls-ca", "CertFile", "--tls-cert", "KeyFile", "--tls-key")

func (a *app) admin() (*admin.Admin, error) {
	cc, err := a.clientConfig()
	if err != nil {
		return nil, err
	}
	return admin.New(admin.Config{ClientConfig: cc, Cluster: a.setting("cluster"), TraceTopic: a.setting("trace-topic")})
}

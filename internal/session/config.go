package session

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sirupsen/logrus"
	logrusslog "github.com/sirupsen/logrus/hooks/slog"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/cluster"
	"github.com/rocketmqgo/rocketmq-go/internal/invalid"
	"github.com/rocketmqgo/rocketmq-go/internal/names"
	"github.com/rocketmqgo/rocketmq-go/internal/namesrv"
	"github.com/rocketmqgo/rocketmq-go/internal/tlsfiles"
)

// complete checks cc, and fills in its defaults.
func complete(cc rocketmq.ClientConfig) (cluster.Config, error) {
	source, noSource := namesrv.Find(cc)
	zone, zoneMode, badZone := namesrv.Zone(cc)
	cc.Namespace, cc.NamespaceV2 = string(NamespaceOf(cc)), strings.TrimSpace(cc.NamespaceV2)
	cc.Zone, cc.ZoneMode = zone, zoneMode
	badCredentials := useStaticCredentials(&cc)
	files, badTLS := useTLSFiles(&cc)
	err := cmp.Or(
		checkDuration("RequestTimeout", cc.RequestTimeout, time.Hour),
		checkDuration("PollNameServerInterval", cc.PollNameServerInterval, 24*time.Hour),
		checkDuration("HeartbeatBrokerInterval", cc.HeartbeatBrokerInterval, time.Minute),
		invalid.Unless(cc.MaxInflatedSize >= 0 && cc.MaxInflatedSize <= 1<<30, "MaxInflatedSize", "it must be between 0 and 1 GiB"),
		checkLabel("ClientID", cc.ClientID),
		checkLabel("NamespaceV2", cc.NamespaceV2),
		checkLabel("Zone", cc.Zone),
		badCredentials,
		cluster.CheckCredentials(cc.Credentials),
		badTLS,
		names.Namespace(cc.Namespace).Check(),
		badZone,
		noSource,
	)
	return cluster.Config{ClientConfig: withDefaults(cc), Source: source, TLSContents: files}, err
}

// useStaticCredentials moves StaticCredentials to Credentials, which is all that the client reads.
func useStaticCredentials(cc *rocketmq.ClientConfig) error {
	keys := cc.StaticCredentials
	if strings.TrimSpace(keys.AccessKey+keys.SecretKey+keys.SecurityToken) == "" {
		return nil
	}
	if cc.Credentials != nil {
		return invalid.Field("Credentials", "set either it or StaticCredentials")
	}
	cc.Credentials, cc.StaticCredentials = keys, rocketmq.Credentials{}
	return nil
}

// useTLSFiles does the same for TLSFiles and TLS.
func useTLSFiles(cc *rocketmq.ClientConfig) (tlsfiles.Contents, error) {
	files, err := tlsfiles.Read(cc.TLSFiles, cc.TLS)
	if cc.TLSFiles = (rocketmq.TLSFiles{}); err == nil && cc.TLS == nil {
		cc.TLS, err = files.Client()
	}
	return files, err
}

// NamespaceOf returns the namespace that a client with cc uses.
func NamespaceOf(cc rocketmq.ClientConfig) names.Namespace {
	if given := strings.TrimSpace(cc.Namespace); given != "" {
		return names.Namespace(given)
	}
	source, _ := namesrv.Find(cc) // New reports a bad address
	return names.Namespace(source.Instance)
}

// checkDuration's lower limit catches Java's milliseconds written as a bare number.
func checkDuration(field string, d, most time.Duration) error {
	return invalid.Unless(d == 0 || d >= time.Millisecond && d <= most, field, fmt.Sprintf("it is %v, and must be between 1ms and %v", d, most))
}

func checkLabel(field, text string) error {
	return invalid.Unless(len(text) <= 200 && !strings.ContainsFunc(text, unicode.IsControl), field, "it must have at most 200 bytes and no control characters")
}

func withDefaults(cc rocketmq.ClientConfig) rocketmq.ClientConfig {
	cc.RequestTimeout = cmp.Or(cc.RequestTimeout, 3*time.Second)
	cc.PollNameServerInterval = cmp.Or(cc.PollNameServerInterval, 30*time.Second)
	cc.HeartbeatBrokerInterval = cmp.Or(cc.HeartbeatBrokerInterval, 30*time.Second)
	cc.Hooks = slices.Clone(cc.Hooks)
	cc.ClientID = strings.TrimSpace(cc.ClientID)
	if cc.Dial == nil {
		cc.Dial = dialTCP
	}
	cc.Logger = LoggerOrDefault(cc.Logger)
	return cc
}

// dialTCP is a plain function, so that clients which leave Dial unset count as having the same one.
func dialTCP(ctx context.Context, network, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, addr)
}

// LoggerOrDefault returns log, or logrus's standard logger for nil.
func LoggerOrDefault(log *slog.Logger) *slog.Logger {
	if log == nil {
		return slog.New(logrusslog.NewHandler(logrus.StandardLogger(), nil))
	}
	return log
}

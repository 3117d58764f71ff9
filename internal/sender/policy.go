package sender

import (
	"context"
	"crypto/tls"
	"errors"
	"strings"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// remedy is what happens to the messages of a request that failed.
type remedy uint8

const (
	giveUp  remedy = iota
	reroute        // nothing was stored: go again, at no cost in retries
	split          // one message may be at fault: go again, each by itself
	retry          // go again if a retry is left
)

type verdict struct {
	remedy      remedy
	maybeStored bool
	avoidBroker bool
	staleRoute  bool
}

// judge is the retry policy, for every way to send.
func judge(err error, messages int) verdict {
	if refusal, ok := errors.AsType[*rocketmq.BrokerError](err); ok {
		return judgeRefusal(refusal, messages)
	}
	written := !errors.Is(err, remote.ErrNotSent)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, errors.ErrUnsupported): // another broker may be newer
		return verdict{remedy: retry}
	case errors.Is(err, rocketmq.ErrAccessDenied): // our certificate was refused, so the peer read nothing
		return verdict{remedy: giveUp}
	case untrusted, errors.Is(err, rocketmq.ErrInvalid), errors.Is(err, rocketmq.ErrClosed), errors.Is(err, context.Canceled):
		return verdict{remedy: giveUp, maybeStored: written}
	case written:
		// After a timeout there is time for a retry only if attempts have a timeout of their own.
		return verdict{remedy: retry, maybeStored: true, avoidBroker: true, staleRoute: true}
	default:
		return verdict{remedy: reroute, avoidBroker: true, staleRoute: true}
	}
}

func judgeRefusal(refusal *rocketmq.BrokerError, messages int) verdict {
	code := refusal.Code
	switch {
	case code == remote.NoPermission && strings.HasPrefix(refusal.Remark, "the broker["):
		// This one broker is closed for writing, or to transactions.
		return verdict{remedy: retry, staleRoute: true}
	case refusal.Is(rocketmq.ErrAccessDenied):
		return verdict{remedy: giveUp}
	case refusal.Is(rocketmq.ErrBusy):
		return verdict{remedy: reroute, avoidBroker: true, staleRoute: code == remote.GoAway}
	case code == remote.SystemError && inDoubt(refusal.Remark):
		return verdict{remedy: retry, maybeStored: true, avoidBroker: true}
	case messages > 1 && (code == remote.MessageIllegal || code == remote.SystemError):
		return verdict{remedy: split}
	case code == remote.SystemError, code == remote.ServiceNotAvailable:
		return verdict{remedy: retry, avoidBroker: true, staleRoute: true}
	case code == remote.TopicNotExist, code == remote.InvalidParameter:
		return verdict{remedy: retry, staleRoute: true}
	default:
		return verdict{remedy: giveUp}
	}
}

// inDoubt reports whether the remark of a general error leaves open that the
// message was stored: the store does not know, or a proxy gave up on its broker,
// or lost it, and then quotes the request.
func inDoubt(remark string) bool {
	return strings.Contains(remark, "UNKNOWN_ERROR") || strings.Contains(strings.ToLower(remark), "timeout") ||
		strings.HasPrefix(remark, "RemotingCommand [")
}

package rocketmq_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestARefusalMatchesOnlyItsOwnSentinel(t *testing.T) {
	sentinels := []error{
		rocketmq.ErrBusy, rocketmq.ErrAccessDenied, rocketmq.ErrTopicNotFound, rocketmq.ErrGroupNotFound,
		rocketmq.ErrInvalid, rocketmq.ErrNotDurable, errors.ErrUnsupported,
	}
	for refusal, want := range map[rocketmq.BrokerError]error{
		{Code: remote.SystemBusy}:    rocketmq.ErrBusy,
		{Code: remote.FlowControl}:   rocketmq.ErrBusy,
		{Code: remote.GoAway}:        rocketmq.ErrBusy,
		{Code: remote.NotSupported}:  errors.ErrUnsupported,
		{Code: remote.NoPermission}:  rocketmq.ErrAccessDenied,
		{Code: remote.TopicNotExist}: rocketmq.ErrTopicNotFound,
		{Code: remote.GroupNotExist}: rocketmq.ErrGroupNotFound,

		{Code: remote.SystemError, Remark: "[PC_SYNCHRONIZED]broker busy"}:                    rocketmq.ErrBusy,
		{Code: remote.SystemError, Remark: "org.apache.rocketmq.acl.common.AclException: no"}: rocketmq.ErrAccessDenied,
		{Code: remote.SystemError, Remark: "anything else"}:                                   nil,
		{Code: remote.MessageIllegal, Remark: "AclException"}:                                 nil,

		{Code: remote.NoPermission, Remark: "recall failed, operation is forbidden"}:                  errors.ErrUnsupported,
		{Code: remote.NoPermission, Remark: "the broker[h] sending transaction message is forbidden"}: errors.ErrUnsupported,
	} {
		err := fmt.Errorf("checkout: %w", &rocketmq.SendError{Err: &refusal})
		for _, sentinel := range sentinels {
			if got := errors.Is(err, sentinel); got != errors.Is(want, sentinel) {
				t.Errorf("errors.Is(%v, %q) = %t", err, sentinel, got)
			}
		}
		if got, _ := errors.AsType[*rocketmq.BrokerError](err); got != &refusal {
			t.Errorf("errors.As found %v in %v", got, err)
		}
	}
}

func TestErrorsSayWhatHappenedOnOneLine(t *testing.T) {
	invalid := &rocketmq.InvalidError{Field: "Body", Reason: "it is empty"}
	refusal := &rocketmq.BrokerError{Code: 13, Remark: "two\nlines\x1b[0m", Addr: "h:1"}
	for want, err := range map[string]error{
		`rocketmq: invalid Body: it is empty`:                                                invalid,
		`rocketmq: send to "t" (not stored): invalid Body: it is empty`:                      &rocketmq.SendError{Outcome: rocketmq.OutcomeNotStored, Topic: "t", Err: invalid},
		`rocketmq: send to "t" (stored): stored but not confirmed durable`:                   &rocketmq.SendError{Outcome: rocketmq.OutcomeStored, Topic: "t", Err: rocketmq.ErrNotDurable},
		`rocketmq: send to "t" (outcome unknown): h:1 answered code 13: "two\nlines\x1b[0m"`: &rocketmq.SendError{Topic: "t", Err: refusal},
	} {
		if err.Error() != want {
			t.Errorf("got %s, want %s", err, want)
		}
	}
	if !errors.Is(invalid, rocketmq.ErrInvalid) {
		t.Error("an InvalidError does not match ErrInvalid")
	}
}

func TestAProxysDenialIsAccessDenied(t *testing.T) {
	for _, remark := range []string{"username cannot be null.", "check signature failed.", "User:app has no permission to access Group:g from 127.0.0.1, no matched policies."} {
		if err := error(&rocketmq.BrokerError{Code: 1, Remark: remark}); !errors.Is(err, rocketmq.ErrAccessDenied) {
			t.Errorf("%v is not ErrAccessDenied", err)
		}
	}
}

package session

import (
	"errors"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Refusal returns the error for a response whose code is a failure.
func Refusal(addr string, response remote.Command) error {
	return &rocketmq.BrokerError{Code: response.Code, Remark: response.Remark, Addr: addr}
}

// CodeOf returns the response code in err, or -1 if no response caused it.
func CodeOf(err error) int {
	if refusal, ok := errors.AsType[*rocketmq.BrokerError](err); ok {
		return refusal.Code
	}
	return -1
}

// Undecodable makes a decoding error match rocketmq.ErrCorrupt. Nil stays nil.
func Undecodable(addr string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w from %s: %w", rocketmq.ErrCorrupt, addr, err)
}

func transportError(addr string, err error) error {
	if errors.Is(err, remote.ErrMalformed) {
		return Undecodable(addr, err)
	}
	return fmt.Errorf("rocketmq: %s: %w", addr, err)
}

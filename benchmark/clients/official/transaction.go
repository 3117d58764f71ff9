package main

import (
	official "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
)

// transactions has the separate producer that they need, and is the listener that commits them.
type transactions struct{ producer official.TransactionProducer }

func (t *transactions) run(job load.Job) (_ load.Result, err error) {
	if t.producer == nil {
		if t.producer, err = official.NewTransactionProducer(t, producerOptions(job)...); err == nil {
			err = t.producer.Start()
		}
		if err != nil {
			return load.Result{}, err
		}
	}
	return load.Send(job, func(s *load.Slot) error {
		result, err := t.producer.SendMessageInTransaction(ctx, message(s))
		if err != nil {
			return err
		}
		return outcome(result.SendResult, nil)
	}), nil
}

func (*transactions) ExecuteLocalTransaction(*primitive.Message) primitive.LocalTransactionState {
	return primitive.CommitMessageState
}

func (*transactions) CheckLocalTransaction(*primitive.MessageExt) primitive.LocalTransactionState {
	return primitive.CommitMessageState
}

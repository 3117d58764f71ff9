package sender

import "github.com/rocketmqgo/rocketmq-go"

// reporter makes the outcome of each finished message known.
type reporter struct {
	hooks    *hooks
	pool     *messagePool
	failures failureLog
}

// report returns m's outcome, and recycles m, which must not be used again.
func (r *reporter) report(m *message) (rocketmq.SendResult, error) {
	result, err, observers := m.result(), m.failure(), m.observers
	r.pool.put(m)
	r.announce(observers, &result, err)
	return result, err
}

// announce tells the hooks of an outcome, and notes a failure.
func (r *reporter) announce(observers []observer, result *rocketmq.SendResult, err error) {
	if err != nil {
		r.failures.add(err)
	}
	if observers != nil {
		r.hooks.notify(observers, *result, err)
	}
}

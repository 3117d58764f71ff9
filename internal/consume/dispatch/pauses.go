package dispatch

import (
	"sync"

	"github.com/rocketmqgo/rocketmq-go"
)

// Pauses says which queues and topics the application has paused. The zero value pauses none.
// Sources obey it themselves, since a paused queue must also stop fetching.
type Pauses struct {
	mu         sync.Mutex
	all        bool
	exceptions map[rocketmq.Queue]bool
	topics     map[string]bool
}

// Set pauses or resumes the given queues, or all if none is given. One without a broker stands for its topic.
// A topic stays paused, whatever is done with single queues, until it or everything is resumed.
func (p *Pauses) Set(paused bool, queues []rocketmq.Queue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.topics == nil {
		p.exceptions, p.topics = map[rocketmq.Queue]bool{}, map[string]bool{}
	}
	if len(queues) == 0 {
		p.all = paused
		clear(p.exceptions)
		if !paused {
			clear(p.topics)
		}
	}
	for _, q := range queues {
		if q.Broker == "" {
			p.topics[q.Topic] = paused
		} else {
			p.exceptions[q] = paused != p.all
		}
	}
}

// Has reports whether q is paused.
func (p *Pauses) Has(q rocketmq.Queue) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.all != p.exceptions[q] || p.topics[q.Topic]
}

// HasTopic reports whether a topic is paused as a whole, and so its retries are too.
func (p *Pauses) HasTopic(topic string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.topics[topic]
}

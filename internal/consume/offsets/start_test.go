package offsets

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/consume/request"
	"github.com/rocketmqgo/rocketmq-go/internal/test/testsession"
)

func TestOnlyTheFirstMemberChoosesWhereTheGroupStarts(t *testing.T) {
	for from, want := range map[From]int64{FromTime: 2, FromLast: 6} {
		testsession.Run(t, func(t *testing.T, c *testsession.Cluster) {
			c.Seed(testsession.Topic, "old", "old")
			time.Sleep(time.Second)
			config := Config{Group: testsession.Group, From: from, Time: time.Now()}
			time.Sleep(time.Second)
			c.Seed(testsession.Topic, "recent", "recent", "recent", "recent")

			for _, id := range []string{"first", "second"} {
				s := c.Session(id)
				p := NewPositions(s, OnBrokers{s, config.Group}, config)
				c.Must(p.Fix(t.Context(), testsession.Topic, false))
				var sum int64
				for _, q := range s.CachedRoute(testsession.Topic).Subscribe {
					position, err := p.Of(t.Context(), q)
					c.Must(err)
					sum += position.Offset
				}
				if sum != want {
					t.Errorf("from %d, the %s member passes %d messages, want %d", from, id, sum, want)
				}
				c.Seed(testsession.Topic, "new", "new")
				config.From = FromLast
			}
		})
	}
}

func TestQueueThatIsAddedLaterBeginsAtItsFirstMessage(t *testing.T) {
	testsession.Run(t, func(t *testing.T, c *testsession.Cluster) {
		var position Position
		for queues := 2; queues <= 3; queues++ {
			c.Must(c.CreateTopic(testsession.Topic, queues))
			c.Seed(testsession.Topic, "a", "b", "c")
			s := c.Session("member")
			p := NewPositions(s, OnBrokers{s, testsession.Group}, Config{Group: testsession.Group, From: FromLast})
			c.Must(p.Fix(t.Context(), testsession.Topic, false))
			var err error
			position, err = p.Of(t.Context(), rocketmq.Queue{Topic: testsession.Topic, Broker: c.Brokers()[0], ID: queues - 1})
			c.Must(err)
		}
		if position != (Position{Offset: 0, Stored: -1}) {
			t.Errorf("got %+v", position)
		}
	})
}

// slowMarkers is a store that takes a minute for each marker.
type slowMarkers struct {
	Store
	written atomic.Int64
}

func (s *slowMarkers) writeMarker(context.Context, rocketmq.Queue, marker) error {
	time.Sleep(time.Minute)
	s.written.Add(1)
	return nil
}

func TestMarkersMayFollowAWaitThatGaveUp(t *testing.T) {
	testsession.Run(t, func(t *testing.T, c *testsession.Cluster) {
		store := new(slowMarkers)
		p := NewPositions(c.Session("member"), store, Config{Group: testsession.Group})
		const markers = 100
		for range markers { // each begins at the moment when the last one ends
			began := time.Now()
			p.markTopic(testsession.Topic, "broker-a")
			p.AwaitMarkers(t.Context())
			if waited := time.Since(began); waited != request.StragglerWait {
				t.Fatalf("waited %v for a slow marker", waited)
			}
			time.Sleep(time.Minute - request.StragglerWait)
		}
		p.AwaitMarkers(t.Context())
		if written := store.written.Load(); written != markers {
			t.Errorf("%d markers were written, want %d", written, markers)
		}
	})
}

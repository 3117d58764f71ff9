package session_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// blackHole makes dials to a node hang, as to a host that has vanished. It returns how long each took.
func (w *world) blackHole(node string) *list[time.Duration] {
	dial, dead, waits := w.cc.Dial, w.Addr(node), new(list[time.Duration])
	w.cc.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr != dead {
			return dial(ctx, network, addr)
		}
		began := time.Now()
		<-ctx.Done()
		waits.add(time.Since(began))
		return nil, ctx.Err()
	}
	return waits
}

func TestADeadAddressNeverDelaysAHealthyOne(t *testing.T) {
	inBubble(t, broker.Config{Brokers: 2}, func(t *testing.T, w *world) {
		must(t, w.CreateTopic("on-dead", 1, "broker-a"))
		must(t, w.CreateTopic("on-healthy", 1, "broker-b"))
		w.blackHole("broker-a")
		p, stuck := w.producer(), make(chan error)
		go func() { stuck <- trySend(p, "on-dead", "x") }()
		time.Sleep(time.Second)

		began := time.Now()
		must(t, trySend(p, "on-healthy", "x"))
		if took := time.Since(began); took != 0 {
			t.Errorf("the healthy broker's send took %v", took)
		}
		if failure, ok := errors.AsType[*rocketmq.SendError](<-stuck); !ok || failure.Outcome != rocketmq.OutcomeNotStored {
			t.Errorf("the dead broker's send gave %v", failure)
		}
	})
}

func TestShutdownDoesNotWaitForADial(t *testing.T) {
	inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
		dials := w.blackHole("namesrv")
		p := w.producer()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := p.Send(ctx, &rocketmq.Message{Topic: topic, Body: []byte("x")}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		must(t, p.Shutdown(t.Context()))
		if got := dials.take(); len(got) != 1 || got[0] != time.Second {
			t.Errorf("the dials lasted %v", got)
		}
	})
}

func TestAMemberHeartbeatsAtOnceToARestartedBroker(t *testing.T) {
	inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
		w.consume()
		time.Sleep(5 * time.Second)
		heartbeats := w.watch(remote.Heartbeat)
		must(t, w.Kill("broker-a"))
		must(t, w.Restart("broker-a"))
		time.Sleep(500 * time.Millisecond)
		if len(heartbeats.take()) == 0 {
			t.Error("no heartbeat came")
		}
	})
}

func TestTwoClustersInOneProcessNeverMeet(t *testing.T) {
	inBubble(t, broker.Config{}, func(t *testing.T, east *world) {
		west := newWorld(t, broker.Config{InMemory: true}) // with the same names, and even the same addresses
		east.cc.ClientID, west.cc.ClientID = "same", "same"
		inEast, inWest := east.consume(), west.consume()
		toEast, toWest := east.producer(), west.producer()
		east.send(toEast, "east")
		must(t, toEast.Shutdown(t.Context()))
		west.send(toWest, "west")
		wantBodies(t, inEast, "east")
		wantBodies(t, inWest, "west")
	})
}

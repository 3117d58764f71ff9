package session_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/memnet"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// serveList points the next client at an nsaddr endpoint, which fails while its list is empty.
func (w *world) serveList(addrs string) (list *atomic.Value, polls *atomic.Int32) {
	for _, name := range []string{"NAMESRV_ADDR", "JAVA_OPT", "JAVA_OPTS"} {
		w.t.Setenv(name, "")
	}
	list, polls = new(atomic.Value), new(atomic.Int32)
	list.Store(addrs)
	var web memnet.Network
	listener, err := web.Listen("127.0.0.1:80")
	must(w.t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		if polls.Add(1); list.Load() == "" {
			out.WriteHeader(http.StatusBadGateway)
		}
		fmt.Fprintln(out, list.Load())
	})}
	go func() { _ = server.Serve(listener) }()
	w.t.Cleanup(func() { server.Close() })

	dialCluster := w.cc.Dial
	w.cc.NamesrvAddr, w.cc.NamesrvURL = "", "http://127.0.0.1/nsaddr"
	w.cc.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr == listener.Addr().String() {
			return web.Dial(ctx, network, addr)
		}
		return dialCluster(ctx, network, addr)
	}
	return list, polls
}

func wantAsked(t *testing.T, lookUps *list[broker.Request], node string) {
	t.Helper()
	asked := map[string]int{}
	for _, request := range lookUps.take() {
		asked[request.Node]++
	}
	if len(asked) != 1 || asked[node] == 0 {
		t.Errorf("routes were asked of %v, want only %s", asked, node)
	}
}

func TestAChangedListTakesEffectAndAFailedPollKeepsTheLast(t *testing.T) {
	inBubble(t, broker.Config{NameServers: 2}, func(t *testing.T, w *world) {
		list, polls := w.serveList(w.Addr("namesrv"))
		lookUps := w.watch(remote.GetRoute)
		w.send(w.producer(), "x")

		list.Store(w.Addr("namesrv-2"))
		time.Sleep(2*time.Minute - time.Second)
		wantAsked(t, lookUps, "namesrv")
		time.Sleep(2 * time.Second)
		lookUps.take()
		time.Sleep(time.Minute)
		wantAsked(t, lookUps, "namesrv-2")

		list.Store("")
		time.Sleep(time.Minute)
		lookUps.take()
		time.Sleep(time.Minute)
		wantAsked(t, lookUps, "namesrv-2")
		if events := w.reported(rocketmq.EventRequestFailed, nil); len(events) != 1 || !strings.Contains(events[0].Err.Error(), "502") || polls.Load() != 3 {
			t.Errorf("after %d polls the events are %v", polls.Load(), events)
		}
	})
}

func TestAnEndpointThatIsDownAtFirstIsAskedAgain(t *testing.T) {
	inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
		list, _ := w.serveList("")
		p := w.producer()
		if err := trySend(p, topic, "x"); err == nil || !strings.Contains(err.Error(), "HTTP status 502") {
			t.Errorf("got %v", err)
		}
		list.Store(w.NamesrvAddr())
		w.send(p, "x")
	})
}

func TestNameServersByHostNameIPv4AndIPv6(t *testing.T) {
	w := newWorld(t, broker.Config{})
	_, port, _ := net.SplitHostPort(w.Addr("namesrv"))
	for name, addr := range map[string]func(*testing.T) string{
		"host name": func(*testing.T) string { return "localhost:" + port },
		"IPv4":      func(*testing.T) string { return "127.0.0.1:" + port },
		"IPv6":      func(t *testing.T) string { return forwardFromIPv6(t, w.Addr("namesrv")) },
	} {
		t.Run(name, func(t *testing.T) {
			w.t, w.cc.NamesrvAddr = t, " "+addr(t)+" ; ;"
			w.send(w.producer(), name)
		})
	}
}

// forwardFromIPv6 returns an address on ::1 whose first connection leads to addr.
func forwardFromIPv6(t *testing.T, addr string) string {
	listener, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("this machine has no IPv6 loopback:", err)
	}
	far, err := net.Dial("tcp", addr)
	must(t, err)
	var copying sync.WaitGroup
	copying.Go(func() {
		if near, err := listener.Accept(); err == nil {
			defer near.Close()
			copying.Go(func() { _, _ = io.Copy(near, far) })
			_, _ = io.Copy(far, near)
		}
	})
	t.Cleanup(func() {
		listener.Close()
		far.Close()
		copying.Wait()
	})
	return listener.Addr().String()
}

func TestABadNameServerCostsAMomentAtMostAndOnlyOnce(t *testing.T) {
	for name, fault := range map[string]struct {
		strike func(w *world, node string) error
		cost   time.Duration
	}{
		"killed": {func(w *world, node string) error { return w.Kill(node) }, 0},
		"frozen": {func(w *world, node string) error { return w.Freeze(node) }, 200 * time.Millisecond},
		"just restarted": {func(w *world, node string) error {
			w.Inject(broker.Refuse(remote.TopicNotExist, "no route"), broker.When{Node: node})
			return nil
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, broker.Config{NameServers: 2, DisableAutoCreateTopic: true}, func(t *testing.T, w *world) {
				must(t, w.CreateTopic("second", 1))
				must(t, w.CreateTopic("third", 1))
				lookUps, p := w.watch(remote.GetRoute), w.producer()
				w.send(p, "x")
				must(t, fault.strike(w, lookUps.take()[0].Node))
				began := time.Now()
				must(t, trySend(p, "second", "x"))
				must(t, trySend(p, "third", "x"))
				if took := time.Since(began); took != fault.cost {
					t.Errorf("two look-ups took %v, want %v", took, fault.cost)
				}
			})
		})
	}
}

func TestClientsKeepTheLastRouteWhileAllNameServersAreDown(t *testing.T) {
	inBubble(t, broker.Config{NameServers: 2}, func(t *testing.T, w *world) {
		p, bodies := w.producer(), w.consume()
		w.send(p, "1 before")
		must(t, w.Kill("namesrv"))
		must(t, w.Freeze("namesrv-2"))
		time.Sleep(5 * time.Minute)
		if took := w.send(p, "2 meanwhile"); took != 0 {
			t.Errorf("a send took %v", took)
		}
		wantBodies(t, bodies, "1 before", "2 meanwhile")
		if n := len(w.reported(rocketmq.EventRequestFailed, nil)); n < 2 || n > 22 {
			t.Errorf("two clients reported %d failures in five minutes, want at most one each in 30 s", n)
		}

		must(t, w.Restart("namesrv"))
		must(t, w.CreateTopic(topic, 2))
		time.Sleep(time.Minute)
		wantQueues(t, p, 2)
	})
}

func TestARouteOutlivesANameServerThatForgetsTheTopic(t *testing.T) {
	inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
		p, bodies := w.producer(), w.consume()
		w.send(p, "1")
		w.Inject(broker.Refuse(remote.TopicNotExist, "no route"), broker.When{Node: "namesrv"})
		time.Sleep(time.Minute)
		w.send(p, "2")
		wantBodies(t, bodies, "1", "2")
	})
}

func TestAFirstSendWaitsOutABriefOutageOfTheNameServer(t *testing.T) {
	inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
		must(t, w.Kill("namesrv"))
		time.AfterFunc(5*time.Second, func() { _ = w.Restart("namesrv") })
		if took := w.send(w.producer(), "x"); took > 6*time.Second {
			t.Errorf("it took %v", took)
		}
	})
}

func TestAWrongAddressIsReportedAtOnceAndFailsASendInItsTime(t *testing.T) {
	inBubble(t, broker.Config{}, func(t *testing.T, w *world) {
		must(t, w.Kill("namesrv"))
		p, began, failed := w.producer(), time.Now(), make(chan error)
		go func() {
			_, err := p.SendBatch(t.Context(), []*rocketmq.Message{{Topic: "a", Body: []byte("x")}, {Topic: "b", Body: []byte("x")}})
			failed <- err
		}()
		if events := w.reported(rocketmq.EventRequestFailed, syscall.ECONNREFUSED); len(events) != 1 {
			t.Errorf("the events are %v", events)
		}
		err := <-failed
		if took := time.Since(began); took != 10*time.Second || !errors.Is(err, syscall.ECONNREFUSED) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("after %v: %v", took, err)
		}

		go func() { failed <- trySend(p, topic, "x") }()
		time.Sleep(time.Second + time.Millisecond)
		began = time.Now()
		must(t, p.Shutdown(t.Context()))
		if err := <-failed; !errors.Is(err, rocketmq.ErrClosed) || time.Since(began) != 0 {
			t.Errorf("%v after Shutdown: %v", time.Since(began), err)
		}
	})
}

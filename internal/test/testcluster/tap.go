package testcluster

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

// A TapFunc sees a client's request to a node, "namesrv" included, and returns the response. It calls
// next to pass the request on; for a one-way request next returns an empty command. An error drops the
// connection. Each request has a goroutine of its own, which may block until the test's context ends.
type TapFunc = func(broker string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error)

// forever leaves timeouts to the two ends.
const forever = 1000 * time.Hour

// Tap puts f between the cluster and the clients made from cc afterwards. Requests from a broker to
// a client pass untouched. The tap takes over cc.TLS, so that f sees plain frames; it does not
// sign again, so a Secure cluster refuses a request that f has changed.
func (c *Cluster) Tap(cc *rocketmq.ClientConfig, f TapFunc) {
	t, ctx := c.newTap(f)
	nodes, direct := c.nodesByAddr(), *cc
	cc.TLS = nil
	cc.Dial = func(dialCtx context.Context, network, addr string) (net.Conn, error) {
		node, ok := nodes[addr]
		if !ok {
			return dialer(direct)(dialCtx, network, addr) // such as NamesrvURL's
		}
		socket, err := dial(dialCtx, direct, addr)
		if err != nil {
			return nil, err
		}
		near, far := net.Pipe()
		t.tasks.Go(func() { t.relay(ctx, node, far, socket) })
		return tappedConn{near, socket}, nil
	}
}

// newTap returns a tap, and the context that ends its tasks with the test.
func (c *Cluster) newTap(f TapFunc) (*tap, context.Context) {
	t := &tap{f: f, version: remote.Version551}
	if c.Is4x() {
		t.version = remote.Version497
	} else if c.Is510() {
		t.version = remote.Version510
	}
	ctx, stop := context.WithCancel(context.Background())
	c.t.Cleanup(func() {
		stop()
		t.tasks.Wait()
	})
	return t, ctx
}

// WithLatency returns a configuration whose requests take so much longer, half on each way.
func (c *Cluster) WithLatency(cc rocketmq.ClientConfig, roundTrip time.Duration) rocketmq.ClientConfig {
	c.Tap(&cc, func(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
		time.Sleep(roundTrip / 2)
		defer time.Sleep(roundTrip / 2)
		return next(request)
	})
	return cc
}

func (c *Cluster) nodesByAddr() map[string]string {
	nodes := map[string]string{}
	for _, node := range c.nodes() {
		if addr := netip.MustParseAddrPort(c.Addr(node)); !strings.HasPrefix(node, nameServer) {
			nodes[netip.AddrPortFrom(addr.Addr(), addr.Port()-2).String()] = node // the VIP channel
		}
	}
	for _, node := range c.nodes() {
		nodes[c.Addr(node)] = node
	}
	if c.IsProxy() {
		nodes[c.Addr(proxy)] = proxy
	}
	return nodes
}

type tap struct {
	f       TapFunc
	version int // for the responses that f makes up
	tasks   sync.WaitGroup
}

// relay serves one connection until either end closes it.
func (t *tap) relay(ctx context.Context, node string, clientSocket, serverSocket net.Conn) {
	var client, server *remote.Conn
	var oneways sync.WaitGroup
	ready := make(chan struct{})
	carry := func(from *remote.Conn, request remote.Command, f TapFunc, to **remote.Conn) {
		<-ready
		response, err := f(addressee(node, request), request, func(request remote.Command) (remote.Command, error) { return forward(ctx, *to, request) })
		if err == nil {
			err = from.Reply(ctx, request, response, forever)
		}
		if err != nil {
			client.Abort(err) // and the server's side follows
		}
	}
	client = remote.NewConn(clientSocket, remote.ConnConfig{Version: t.version, Handle: func(from *remote.Conn, request remote.Command) {
		tasks := &t.tasks
		if request.IsOneway() {
			tasks = &oneways
		}
		tasks.Go(func() { carry(from, request, t.f, &server) })
	}})
	server = remote.NewConn(serverSocket, remote.ConnConfig{
		Language: remote.LanguageGo, Version: remote.ClientVersion,
		Handle: func(from *remote.Conn, request remote.Command) {
			t.tasks.Go(func() { carry(from, request, untouched, &client) })
		},
	})
	close(ready)

	select {
	case <-client.Done():
	case <-server.Done():
	case <-ctx.Done():
	}
	client.Close()
	// What a client wrote just before it closed must still arrive, unless f is holding it back.
	grace := time.AfterFunc(time.Second, func() { server.Abort(errors.New("the client has gone")) })
	oneways.Wait()
	grace.Stop()
	server.Close()
}

func untouched(_ string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
	return next(request)
}

func forward(ctx context.Context, to *remote.Conn, request remote.Command) (remote.Command, error) {
	if request.IsOneway() {
		return remote.Command{}, to.Send(ctx, request, forever)
	}
	return to.Call(ctx, request, forever)
}

// tappedConn is the client's end of the pipe, under the addresses of the real connection.
type tappedConn struct {
	net.Conn
	socket net.Conn
}

func (c tappedConn) LocalAddr() net.Addr  { return c.socket.LocalAddr() }
func (c tappedConn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

package testcluster

import (
	"bytes"
	"context"
	"net"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// Relay is [Cluster.Tap] for child processes. It returns the address of a name server whose clients
// send all their requests through f, as its routes lead to relays of the brokers. It needs Sockets, and no TLS.
func (c *Cluster) Relay(f TapFunc) (namesrvAddr string) {
	c.t.Helper()
	listeners := map[string]net.Listener{}
	for _, node := range c.nodes() {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		c.check(err)
		listeners[node] = listener
	}
	t, ctx := c.newTap(func(node string, request remote.Command, next func(remote.Command) (remote.Command, error)) (remote.Command, error) {
		response, err := f(node, request, next)
		if node == nameServer {
			for other, listener := range listeners {
				response.Body = bytes.ReplaceAll(response.Body, []byte(`"`+c.Addr(other)+`"`), []byte(`"`+listener.Addr().String()+`"`))
			}
		}
		return response, err
	})
	for node, listener := range listeners {
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		t.tasks.Go(func() { t.accept(ctx, listener, node, c.Addr(node)) })
	}
	return listeners[nameServer].Addr().String()
}

func (t *tap) accept(ctx context.Context, listener net.Listener, node, addr string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			_ = client.Close()
			continue
		}
		t.tasks.Go(func() { t.relay(ctx, node, client, server) })
	}
}

// Secure sends and consumes over mutual TLS, as an ACL user, in a namespace and
// through the VIP port.
//
// To run it on a real cluster, set NAMESRV_ADDR, ACCESS_KEY and SECRET_KEY, and
// TLS_CA, TLS_CERT and TLS_KEY to the paths of PEM files. The user needs to
// publish and subscribe to the topic shop%orders, and to subscribe as shop%billing.
//
// Output:
//
//	wrong secret: access denied
//	sent order-1 to orders
//	received order-1 from orders
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	site, stop := openSite()
	defer stop()

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(site.authorityPEM)
	cc := rocketmq.ClientConfig{
		NamesrvAddr: site.namesrvAddr,
		Credentials: rocketmq.Credentials{AccessKey: site.accessKey, SecretKey: site.secretKey},
		TLS:         &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{site.certificate}},
		Namespace:   "shop", // to the broker, the topic "orders" is "shop%orders"
		VIPChannel:  true,
	}

	impostor := cc
	impostor.Credentials = rocketmq.Credentials{AccessKey: site.accessKey, SecretKey: "a guess"}
	if _, err := send(ctx, impostor); !errors.Is(err, rocketmq.ErrAccessDenied) {
		log.Fatalf("a wrong secret gave: %v", err)
	}
	fmt.Println("wrong secret: access denied")

	sent, err := send(ctx, cc)
	demo.Check(err)
	fmt.Println("sent order-1 to", sent.Queue.Topic)

	c, err := consumer.NewPush(consumer.PushConfig{ClientConfig: cc, Group: "billing", ConsumeFromWhere: consumer.FromFirstOffset})
	demo.Check(err)
	demo.Check(c.Subscribe("orders", consumer.Tags(), func(_ context.Context, d *rocketmq.Delivery) error {
		if d.ID == sent.MsgID {
			fmt.Printf("received %s from %s\n", d.Body, d.Topic)
			cancel()
		}
		return nil
	}))
	demo.Check(c.Run(ctx))
}

func send(ctx context.Context, cc rocketmq.ClientConfig) (rocketmq.SendResult, error) {
	p, err := producer.New(producer.Config{ClientConfig: cc, Group: "checkout"})
	demo.Check(err)
	defer p.Shutdown(ctx)
	return p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("order-1")})
}

// Command rocketmq manages an Apache RocketMQ cluster from a terminal or a
// browser, and can run an embedded cluster for development:
//
//	rocketmq dev
//	rocketmq topic list --namesrv 127.0.0.1:9876
//
// "rocketmq help" lists the subcommands, and docs/cli.md has examples.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/rocketmqgo/rocketmq-go/cmd/rocketmq/internal/cli"
)

func main() {
	ctx := context.Background()
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP) // never stopped: a terminal that closes may send two
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second of these ends the process at once
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

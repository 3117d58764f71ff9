package main

import (
	"context"
	"errors"
	"log"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
	"github.com/rocketmqgo/rocketmq-go/internal/test/realcluster"
)

// A launcher provides a cluster like config, until stop is called.
type launcher func(ctx context.Context, config realcluster.Config) (access load.Access, stop func(), err error)

// clusterFor describes the cluster that a workload needs.
func clusterFor(w workload) realcluster.Config {
	switch {
	case w.Kind == load.Idle:
		return realcluster.Config{Brokers: []realcluster.Broker{{Name: "broker-a"}, {Name: "broker-b"}}}
	case w.Secure:
		return realcluster.Config{FullSpeed: true, TLS: realcluster.ServerTLS, ACL: true}
	default:
		return realcluster.Config{FullSpeed: true}
	}
}

func launchRocketMQ(ctx context.Context, config realcluster.Config) (load.Access, func(), error) {
	log.Print("starting RocketMQ " + rocketMQVersion)
	config.Version = rocketMQVersion
	started, err := realcluster.Start(ctx, config)
	if err != nil {
		return load.Access{}, nil, err
	}
	access := load.Access{NamesrvAddr: started.NamesrvAddr()}
	if keys, secure := started.ClientConfig().Credentials.(rocketmq.Credentials); secure {
		access.AuthorityPEM, access.AccessKey, access.SecretKey = started.AuthorityPEM(), keys.AccessKey, keys.SecretKey
	}
	return access, func() { started.Close() }, nil
}

// useRunning provides the cluster that the user has named.
func useRunning(namesrvAddr string) launcher {
	return func(_ context.Context, config realcluster.Config) (load.Access, func(), error) {
		if config.ACL {
			return load.Access{}, nil, errors.New("the workloads with TLS and ACL start their own cluster, so they do not run with -namesrv")
		}
		return load.Access{NamesrvAddr: namesrvAddr}, func() {}, nil
	}
}

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"

	"github.com/caarlos0/env/v11"
	"go.yaml.in/yaml/v3"

	"github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// Config is config.yaml. It holds the SDK's own structs, so every setting that they have can be set.
type Config struct {
	Listen   string                // the address of /metrics and /readyz
	RocketMQ rocketmq.ClientConfig `envPrefix:"ROCKETMQ_"` // for the producer and the consumer
	Producer producer.Config       `envPrefix:"PRODUCER_"`
	Consumer consumer.PushConfig   `envPrefix:"CONSUMER_"`
}

// loadConfig reads the file, and then the environment over it.
func loadConfig(path string) (config Config, err error) {
	file, err := os.Open(path)
	if err != nil {
		return config, err
	}
	defer file.Close()

	decoder := yaml.NewDecoder(file)
	decoder.KnownFields(true) // a misspelt key is an error, though an empty file is not
	if err := decoder.Decode(&config); err != nil && !errors.Is(err, io.EOF) {
		return config, fmt.Errorf("%s: %w", path, err)
	}
	if err := env.ParseWithOptions(&config, env.Options{Prefix: "BILLING_", UseFieldNameByDefault: true}); err != nil {
		return config, err
	}
	if !reflect.ValueOf(config.Producer.ClientConfig).IsZero() || !reflect.ValueOf(config.Consumer.ClientConfig).IsZero() {
		return config, errors.New("settings of the connection belong under rocketmq, not under producer or consumer")
	}
	return config, nil
}

package main

import (
	"testing"

	"github.com/rocketmqgo/rocketmq-go/broker/brokertest"
)

func TestGreetSendsTheName(t *testing.T) {
	cluster := brokertest.Start(t)
	if _, err := greet(t.Context(), cluster.ClientConfig(), "Go"); err != nil {
		t.Fatal(err)
	}
	if got := cluster.WaitMessages("greetings", 1)[0].Body; string(got) != "hello, Go" {
		t.Errorf("sent %q", got)
	}
}

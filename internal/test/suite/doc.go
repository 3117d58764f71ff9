// Package suite holds the behaviour tests of the clients and of the embedded broker.
//
// Every test runs on the embedded cluster, as RocketMQ 5.5.1 and as 4.9.7:
//
//	go test ./internal/test/suite
//
// The same tests run on Apache RocketMQ itself, which needs a JDK and Maven.
// That shows where the embedded broker differs from a real one:
//
//	ROCKETMQ_TEST_VERSION=5.5.1 go test ./internal/test/suite
//
// Tests get their cluster from package testcluster.
package suite

// Package broker runs RocketMQ name servers and brokers inside the calling
// process, for tests and local development. Call [Start], give
// [Cluster.ClientConfig] to your producers and consumers, and call
// [Cluster.Close] when you are done. In a test, use package brokertest, which
// starts a cluster and closes it for you.
//
// The servers speak the real wire protocol, so any remoting client can use
// them. They keep everything in memory and listen on loopback only. With
// [Config.InMemory] they use no sockets, and can run under testing/synctest.
//
// A [Cluster] behaves as Apache RocketMQ 5.5.1, or as 4.9.7 if [Config.Version]
// says so. To test failures, you can stop, kill, crash and freeze its servers,
// switch a broker's master, add latency, and shift a broker's clock.
// [Cluster.Inject] makes chosen requests fail, and [Cluster.Intercept] lets you
// watch or change any request.
//
// docs/testing.md has examples, and lists the differences from a real broker.
package broker

// One mutex, Cluster.mu, guards the state of every node. Unexported methods
// expect it to be held unless they say otherwise. Whatever has to wait lets go
// of it first, through call.wait, so a cluster runs under testing/synctest.

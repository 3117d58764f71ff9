// Package rocketmq has the types that are shared by this module's clients for Apache
// RocketMQ 4.9 and 5.x: configuration, messages, errors and hooks. The clients are in
// the packages below it:
//
//   - producer sends messages: synchronously, asynchronously, in batches, in order, delayed, or in a transaction.
//   - consumer receives messages, through handlers or by polling.
//   - admin manages topics and groups, and finds messages.
//   - broker runs a cluster inside your process, and broker/brokertest starts one for a test.
//   - producer/outbox and consumer/dedup tie messages to database transactions.
//   - otelrocketmq and msgtrace report to OpenTelemetry and to RocketMQ's message trace.
//
// # Connecting to a cluster
//
// Each client's Config embeds a [ClientConfig], which has the name servers' addresses,
// credentials, TLS settings, a namespace and a logger. In every Config a zero field
// means its default, and the constructor returns an error for a bad value. Clients share
// no state, unless they are given the same [Connections].
//
// # Sending and receiving
//
// A producer sends a [Message] to a topic. A topic has queues on one or more brokers,
// and each [Queue] keeps its messages in order. The [SendResult] says where the
// message was stored. A failed send returns a [SendError], whose [Outcome] says
// whether the message may have been stored anyway.
//
// Consumers work in groups. Every group gets each message that passes its filter,
// and by default one consumer of the group receives it, as a [Delivery]. If the handler
// returns an error, the message is delivered again later. After too many failures it
// goes to the group's dead-letter queue.
//
// # Guarantees
//
// Delivery is at least once. A message that a broker acknowledged is handled or
// dead-lettered, unless the broker itself loses or expires it. After a send retry or
// a crash it can be delivered twice, with the same ID both times. An ordered
// consumer gets the messages of one ShardingKey in order.
//
// # Events and errors
//
// A client reports what happens in the background as an [Event], which it logs and
// passes to the [Hooks]. Errors work with errors.Is and errors.As. A [BrokerError]
// has the broker's response code, remark and address.
package rocketmq

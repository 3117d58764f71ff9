// Package remote is RocketMQ's remoting protocol: frames, typed headers and
// bodies, stored records, request signing, and one multiplexed connection.
// The clients and the embedded broker are both built on it.
//
// It is low-level and may change. Applications need it only to write a
// request interceptor for the embedded broker.
package remote

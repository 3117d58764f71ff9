// Package remote implements RocketMQ's remoting protocol, for the clients and
// the embedded broker. An application needs it only to inject a fault or to
// write an interceptor for the embedded broker. It is low-level, and its API
// may change.
//
// A [Command] is one request or response, and the package has the request
// codes, response codes, headers and bodies that go in it. A [Conn] carries
// many requests at once over one connection. A [Record] is a message as a
// broker stores it, and [Signature] signs a request for ACL.
package remote

//go:build !race

// The race detector makes sync.Pool drop what it is given.

package remote_test

import (
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

func TestACallWithAJSONReplyAllocatesOnce(t *testing.T) {
	const runs = 500
	header := &remote.SendHeader{ProducerGroup: "g", Topic: "orders", Properties: "TAGS\x01paid", Broker: "b"}
	request := remote.Command{Code: remote.SendMessageV2, Header: header, Body: make([]byte, 1024)}

	// The peer's work is done beforehand, so that only the caller's counts.
	var replies [][]byte
	for opaque := range runs + 1 {
		replies = append(replies, rawFrame(wireJSON, fmt.Sprintf(`{"code":0,"extFields":{"queueId":"1","TRACE_ON":"true","MSG_REGION":"DefaultRegion",`+
			`"msgId":"7F00000100002A9F0000000000000400","queueOffset":"42"},"flag":1,"language":"JAVA","opaque":%d,"serializeTypeCurrentRPC":"JSON","version":515}`, opaque+1), ""))
	}
	received := encode(t, request)
	ours, theirs := net.Pipe()
	go func() {
		for _, reply := range replies {
			_, _ = io.ReadFull(theirs, received)
			_, _ = theirs.Write(reply)
		}
	}()
	conn := remote.NewConn(ours, remote.ConnConfig{})
	defer conn.Close()

	ctx := t.Context()
	var reply remote.SendReply
	allocations := testing.AllocsPerRun(runs, func() {
		response, err := conn.Call(ctx, request, time.Minute)
		noError(t, err)
		noError(t, response.Fields.Decode(&reply))
	})
	equal(t, reply.QueueOffset, 42)
	equal(t, allocations, 1)
}

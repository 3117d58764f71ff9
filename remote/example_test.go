package remote_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/rocketmqgo/rocketmq-go/remote"
)

// A command is written with a typed Header, and arrives with Fields, which decode into one.
func ExampleFields_Decode() {
	frame, err := remote.AppendFrame(nil, &remote.Command{Code: remote.GetRoute, Header: remote.TopicHeader{Topic: "orders"}})
	if err != nil {
		log.Fatal(err)
	}

	request, err := remote.NewFrameReader(bytes.NewReader(frame)).Read()
	if err != nil {
		log.Fatal(err)
	}
	var header remote.TopicHeader
	if err := request.Fields.Decode(&header); err != nil {
		log.Fatal(err)
	}
	fmt.Println(request.Code, header.Topic)
	// Output: 105 orders
}

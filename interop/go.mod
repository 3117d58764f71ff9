module github.com/rocketmqgo/rocketmq-go/interop

go 1.26.0

require github.com/rocketmqgo/rocketmq-go v0.0.0

require (
	go.uber.org/goleak v1.3.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
)

replace github.com/rocketmqgo/rocketmq-go => ../

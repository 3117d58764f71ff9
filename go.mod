module github.com/rocketmqgo/rocketmq-go

go 1.26.0

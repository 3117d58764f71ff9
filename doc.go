// Package rocketmq is a client for Apache RocketMQ 4.9 and 5.x.
package rocketmq

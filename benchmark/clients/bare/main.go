// Bare is the benchmark's reference: one socket, ready-made frames, and no client
// logic. It shows what the broker can do with the processors that are left to it.
package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
	"github.com/rocketmqgo/rocketmq-go/internal/msgid"
	"github.com/rocketmqgo/rocketmq-go/internal/session"
	"github.com/rocketmqgo/rocketmq-go/remote"
)

const (
	batchesInFlight = 4
	madeMessages    = 8192
	opaqueAt        = 13 // in a frame with a binary header
)

func main() { load.Serve(run) }

func run(job load.Job) (load.Result, error) {
	s, err := session.New(job.ClientConfig(), session.Owner{})
	if err != nil {
		return load.Result{}, err
	}
	route, err := s.LookUp(context.Background(), job.Topics[0])
	if s.Close(); err != nil {
		return load.Result{}, err
	}
	socket, err := net.Dial("tcp", route.Brokers[0].Addrs[remote.MasterID])
	if err != nil {
		return load.Result{}, err
	}
	defer socket.Close()
	if job.Kind.Drains() {
		return drain(job, socket, len(route.Subscribe))
	}
	return send(job, socket, len(route.Publish))
}

func send(job load.Job, socket net.Conn, queues int) (load.Result, error) {
	inFlight, each := job.Parallel, 1
	if job.Kind != load.Timer && job.Parallel >= batchesInFlight {
		inFlight, each = batchesInFlight, job.Parallel/batchesInFlight
	}
	frames, err := makeFrames(job, queues, each)
	if err != nil {
		return load.Result{}, err
	}

	var meter load.Meter
	sentAt, next := make([]time.Time, inFlight), 0
	write := func(slot int32) error {
		frame := frames[next%len(frames)]
		next++
		binary.BigEndian.PutUint32(frame[opaqueAt:], uint32(slot))
		sentAt[slot] = time.Now()
		_, err := socket.Write(frame)
		return err
	}
	meter.Begin()
	for slot := 0; slot < inFlight && err == nil; slot++ {
		err = write(int32(slot))
	}
	replies := remote.NewFrameReader(socket)
	for end := time.Now().Add(job.Duration()); inFlight > 0 && err == nil; {
		var reply remote.Command
		if reply, err = replies.Read(); err != nil {
			break
		}
		meter.Record(each, time.Since(sentAt[reply.Opaque]), refusal(reply))
		if time.Now().Before(end) {
			err = write(reply.Opaque)
		} else {
			inFlight--
		}
	}
	return meter.End(), err
}

func refusal(reply remote.Command) error {
	if reply.Code == remote.Success {
		return nil
	}
	return fmt.Errorf("code %d: %s", reply.Code, reply.Remark)
}

func makeFrames(job load.Job, queues, each int) (frames [][]byte, err error) {
	messages, ids := load.NewMessages(job), msgid.New()
	for i := 0; i < max(madeMessages/each/queues, 1)*queues && err == nil; i++ {
		header := remote.SendHeader{
			ProducerGroup: job.Group, Topic: job.Topics[0], DefaultTopic: "TBW102", DefaultTopicQueues: queues,
			QueueID: i % queues, BornTimestamp: time.Now().UnixMilli(), Batch: each > 1,
		}
		request := remote.Command{Code: remote.SendMessageV2, Version: remote.ClientVersion, Language: remote.LanguageGo, Header: &header}
		for range each {
			var s load.Slot
			messages.Fill(&s)
			properties := remote.Properties("").With(remote.PropUniqueID, ids.Next(time.Now())).With(remote.PropTags, load.Tag).With(remote.PropKeys, s.Keys[0])
			if job.Kind == load.Timer {
				properties = properties.With(remote.PropTimerDeliverAt, strconv.FormatInt(s.DeliverAt.UnixMilli(), 10))
			}
			if header.Batch {
				request.Code, request.Body = remote.SendBatchMessage, remote.AppendBatchEntry(request.Body, 0, s.Body, []byte(properties))
			} else {
				header.Properties, request.Body = properties, s.Body
			}
		}
		var frame []byte
		frame, err = remote.AppendFrame(nil, &request)
		frames = append(frames, frame)
	}
	return frames, err
}

// drain keeps one pull in flight for each queue, and decodes no record.
func drain(job load.Job, socket net.Conn, queues int) (load.Result, error) {
	counter, offsets := load.NewDrain(job), slices.Repeat([]int64{job.FirstOffset}, queues)
	var frame []byte
	pull := func(queue int32) (err error) {
		frame, err = remote.AppendFrame(frame[:0], &remote.Command{
			Code: remote.PullMessage, Version: remote.ClientVersion, Language: remote.LanguageGo, Opaque: queue,
			Header: remote.PullHeader{
				Group: job.Group, Topic: job.Topics[0], QueueID: int(queue), QueueOffset: offsets[queue], MaxMessages: load.BatchSize,
				SysFlag: remote.PullSubscription, Expression: "*", ExpressionType: remote.ExpressionTag,
			},
		})
		if err == nil {
			_, err = socket.Write(frame)
		}
		return err
	}

	var err error
	for queue := 0; queue < queues && err == nil; queue++ {
		err = pull(int32(queue))
	}
	replies := remote.NewFrameReader(socket)
	for end := time.Now().Add(job.Duration()); queues > 0 && err == nil; {
		var reply remote.Command
		var header remote.PullReply
		if reply, err = replies.Read(); err == nil {
			err = reply.Fields.Decode(&header)
		}
		if err != nil {
			return load.Result{}, err
		}
		from, to := offsets[reply.Opaque], header.NextOffset
		counter.Count(int(to-from), (from+to-1)*(to-from)/2)
		if offsets[reply.Opaque] = to; to < header.MaxOffset && time.Now().Before(end) {
			err = pull(reply.Opaque)
		} else {
			queues--
		}
	}
	if err != nil {
		return load.Result{}, err
	}
	return counter.Wait(), nil
}

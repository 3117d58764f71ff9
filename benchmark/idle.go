package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/relay"
	"github.com/rocketmqgo/rocketmq-go/internal/backoff"
)

// idleRow is what one client costs while it waits for messages.
type idleRow struct {
	Workload    workload
	Client      string
	Connections int
	Requests    map[int]float64 // a second, by request code
	CPUPercent  float64         // of one core
	Goroutines  int
	P50, P99    float64 // milliseconds from the send of a message for an idle queue to its handler
}

// idleService is one client's process, with topics and a relay of its own.
type idleService struct {
	*process
	idleRow
	job   load.Job
	relay *relay.Relay
}

// runIdle measures all clients on all workloads at the same time, since they mostly wait.
func (r *runner) runIdle(ctx context.Context, workloads []workload) (rows []idleRow, err error) {
	var services []*idleService
	for _, w := range workloads {
		for _, client := range r.entered(w) {
			s := &idleService{idleRow: idleRow{Workload: w, Client: client}}
			if s.job, _, err = r.prepare(ctx, w); err != nil {
				return nil, err
			}
			if s.relay, err = r.cluster.startRelay(relay.Config{Count: true}); err != nil {
				return nil, err
			}
			defer s.relay.Close()
			if s.process, err = r.programs.start(ctx, client); err != nil {
				return nil, err
			}
			defer s.stop()
			s.job.NamesrvAddr, s.job.Group, s.job.Seconds = s.relay.NamesrvAddr, r.cluster.newName(), r.idleTime.Seconds()
			services = append(services, s)
		}
	}

	log.Print("idle: starting the services")
	if err := inEach(services, (*idleService).start); err != nil {
		return nil, err
	}
	log.Printf("idle: settling for %v, then measuring for %v", r.settleTime, r.idleTime)
	backoff.Sleep(ctx, r.settleTime)
	if err := inEach(services, (*idleService).measure); err != nil {
		return nil, err
	}
	for _, s := range services { // in turn, so that one's messages do not delay another's
		result, err := s.step(load.Wake)
		if err != nil {
			return nil, err
		}
		s.P50, s.P99 = result.P50, result.P99
		rows = append(rows, s.idleRow)
	}
	return rows, nil
}

func inEach(services []*idleService, do func(*idleService) error) error {
	var all errgroup.Group
	for _, s := range services {
		all.Go(func() error { return do(s) })
	}
	return all.Wait()
}

func (s *idleService) step(kind load.Kind) (load.Result, error) {
	s.job.Kind = kind
	return s.run(s.job)
}

func (s *idleService) start() error {
	_, err := s.step(load.StartService)
	return err
}

func (s *idleService) measure() error {
	before, began := s.relay.Traffic(), time.Now()
	result, err := s.step(load.Idle)
	if err != nil {
		return err
	}
	after, seconds := s.relay.Traffic(), time.Since(began).Seconds()
	s.Connections, s.Goroutines, s.CPUPercent = after.Connections, result.Goroutines, 100*result.CPUSeconds/result.Seconds
	s.Requests = map[int]float64{}
	for code, count := range after.Requests {
		if count > before.Requests[code] {
			s.Requests[code] = float64(count-before.Requests[code]) / seconds
		}
	}
	return nil
}

func writeIdleTable(w io.Writer, rows []idleRow) {
	t := newTable(w, 2, "Idle", "Client", "Connections", "Requests/s", "By request code", "CPU, % of a core", "Goroutines", "Arrival p50 ms", "p99 ms")
	for _, row := range rows {
		var total float64
		var byCode []string
		for _, code := range slices.Sorted(maps.Keys(row.Requests)) {
			total += row.Requests[code]
			byCode = append(byCode, fmt.Sprintf("%d: %s", code, figure(row.Requests[code])))
		}
		t.row(row.Workload.Title, row.Client, fmt.Sprint(row.Connections), figure(total), strings.Join(byCode, "; "),
			figure(row.CPUPercent), fmt.Sprint(row.Goroutines), figure(row.P50), figure(row.P99))
	}
}

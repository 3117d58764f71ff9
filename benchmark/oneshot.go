package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/rocketmqgo/rocketmq-go/benchmark/internal/load"
)

// isOneShot reports whether each round has a process of its own, which is measured from outside.
func isOneShot(spec load.Spec) bool { return spec.ColdStart || spec.Kind == load.Lines }

// coldStart times a client from the start of its process until its result.
func (p programs) coldStart(ctx context.Context, client string, job load.Job) (load.Result, error) {
	began := time.Now()
	started, err := p.start(ctx, client)
	if err != nil {
		return load.Result{}, err
	}
	result, err := started.run(job)
	took := time.Since(began)
	started.stop()
	return load.Result{
		Messages: result.Messages, Failed: result.Failed, OffsetSum: result.OffsetSum,
		Seconds: took.Seconds(), P50: took.Seconds() * 1000, CPUSeconds: cpuOfExited(started.command),
	}, err
}

// sendLines pipes lines to our command for the job's time. It prints a line for each message that is stored.
func (p programs) sendLines(ctx context.Context, job load.Job) (load.Result, error) {
	var printed bytes.Buffer
	cmd := exec.CommandContext(ctx, filepath.Join(p.dir, "rocketmq"), "send", job.Topics[0], "--lines", "--namesrv", job.NamesrvAddr)
	cmd.Stdout, cmd.Stderr = &printed, os.Stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		return load.Result{}, err
	}
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return load.Result{}, err
	}
	writeLines(input, job)
	input.Close()
	if err := cmd.Wait(); err != nil {
		return load.Result{}, fmt.Errorf("send --lines: %w", err)
	}
	return load.Result{Messages: int64(bytes.Count(printed.Bytes(), []byte("\n"))), Seconds: time.Since(began).Seconds(), CPUSeconds: cpuOfExited(cmd)}, nil
}

func writeLines(to io.Writer, job load.Job) {
	lines := bytes.Repeat(append(bytes.Repeat([]byte("x"), job.BodySize), '\n'), 32)
	for end := time.Now().Add(job.Duration()); ; {
		if _, err := to.Write(lines); err != nil || time.Now().After(end) {
			return // the command's exit status says why it stopped reading
		}
	}
}

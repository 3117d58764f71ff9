package load

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
)

// hostHeap is global so that it stays alive.
var hostHeap [][]byte

// Serve runs jobs until the input ends. If BENCHMARK_PROFILES names a directory, it writes a CPU profile there.
func Serve(run func(Job) (Result, error)) {
	if err := serve(run); err != nil {
		panic(err)
	}
}

func serve(run func(Job) (Result, error)) error {
	defer pprof.StopCPUProfile()
	for jobs, results := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var job Job
		if err := jobs.Decode(&job); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if hostHeap == nil && !job.ColdStart { // a cold start would be timed with these
			hostHeap = newHostHeap()
			if err := startProfile(job); err != nil {
				return err
			}
		}
		result, err := run(job)
		if err == nil {
			err = results.Encode(result)
		}
		if err != nil {
			return err
		}
	}
}

// newHostHeap stands for the 64 MiB of live data that a service has of its own.
// Without it the collector would run after every 4 MiB of messages, as it does in no real process.
func newHostHeap() [][]byte {
	objects := make([][]byte, 64<<10)
	for i := range objects {
		objects[i] = bytes.Repeat([]byte{1}, 1<<10)
	}
	runtime.GC()
	return objects
}

func startProfile(job Job) error {
	dir := os.Getenv("BENCHMARK_PROFILES")
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	name := filepath.Base(os.Args[0])
	if job.Tuned {
		name += "-tuned"
	}
	profile, err := os.Create(filepath.Join(dir, name+"-"+job.Workload+".pprof"))
	if err != nil {
		return err
	}
	return pprof.StartCPUProfile(profile)
}

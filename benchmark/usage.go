package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
)

const ticksEachSecond = 100 // in /proc, whatever the kernel's own rate

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMiB is the most memory that the process has had resident. The figure that
// its exit gives would include ours, from before the exec.
func (p *process) peakMiB() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.command.Process.Pid))
	match := highWaterMark.FindSubmatch(status)
	if match == nil {
		return 0, fmt.Errorf("reading the peak memory of %s, which needs Linux: %w", p.name, err)
	}
	kiB, err := strconv.ParseFloat(string(match[1]), 64)
	return kiB / 1024, err
}

func cpuOfExited(cmd *exec.Cmd) float64 {
	return (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
}

// cpuBeside is the seconds that the machine has worked for anything but the clients and this process, which runs the relay.
// On a machine that runs nothing else, that is the broker and its writes to disk.
func cpuBeside(clients []*process) (float64, error) {
	const user, nice, system, irq, softIRQ = 1, 2, 3, 6, 7
	const ownUser, ownSystem, exitedChildrenUser, exitedChildrenSystem = 13, 14, 15, 16
	ticks, err := sumOfFields("/proc/stat", user, nice, system, irq, softIRQ)
	pids := []int{os.Getpid()}
	for _, p := range clients {
		pids = append(pids, p.command.Process.Pid)
	}
	for _, pid := range pids {
		own, ownErr := sumOfFields(fmt.Sprintf("/proc/%d/stat", pid), ownUser, ownSystem, exitedChildrenUser, exitedChildrenSystem)
		ticks, err = ticks-own, errors.Join(err, ownErr)
	}
	return ticks / ticksEachSecond, err
}

func sumOfFields(path string, indexes ...int) (sum float64, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(string(text))
	for _, i := range indexes {
		value, err := strconv.ParseFloat(fields[i], 64)
		if err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, nil
}

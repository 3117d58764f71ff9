// Package delaylevel reads and writes a broker's setting messageDelayLevel, such as "1s 5s 10m 2h".
package delaylevel

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

var units = []struct {
	suffix string
	length time.Duration
}{{"d", 24 * time.Hour}, {"h", time.Hour}, {"m", time.Minute}, {"s", time.Second}}

// Format writes each delay in the largest unit that divides it.
func Format(delays []time.Duration) string {
	var levels []string
	for _, delay := range delays {
		level := delay.String()
		for _, unit := range slices.Backward(units) {
			if delay%unit.length == 0 {
				level = fmt.Sprintf("%d%s", delay/unit.length, unit.suffix)
			}
		}
		levels = append(levels, level)
	}
	return strings.Join(levels, " ")
}

// Parse returns the delay of each level, from level 1 on.
func Parse(text string) ([]time.Duration, error) {
	var delays []time.Duration
	for _, level := range strings.Fields(strings.ToLower(text)) {
		before := len(delays)
		for _, unit := range units {
			digits, found := strings.CutSuffix(level, unit.suffix)
			if n, err := strconv.ParseInt(digits, 10, 64); found && err == nil && n >= 0 && n <= math.MaxInt64/int64(unit.length) {
				delays = append(delays, time.Duration(n)*unit.length)
			}
		}
		if len(delays) == before {
			return nil, fmt.Errorf("%q is not a whole number followed by s, m, h or d", level)
		}
	}
	if len(delays) == 0 {
		return nil, errors.New("it is empty")
	}
	return delays, nil
}

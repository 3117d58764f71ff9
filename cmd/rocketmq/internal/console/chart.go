package console

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// A chart is drawn in a square of this size, which the page stretches.
const chartSize = 1000

// chart is lines over time, from 0 up to a round number. It has none with fewer than two points.
type chart struct {
	Lines       []string // as the points of an SVG polyline
	Top, Middle string
	From, To    time.Time
}

func lagChart(points []point) chart {
	return newChart(points, func(p point) float64 { return p.lag })
}

func rateChart(points []point) chart {
	return newChart(points, func(p point) float64 { return p.produce }, func(p point) float64 { return p.consume })
}

func newChart(points []point, series ...func(point) float64) chart {
	if len(points) < 2 {
		return chart{}
	}
	highest := 0.0
	for _, value := range series {
		for _, p := range points {
			highest = max(highest, value(p))
		}
	}
	top := roundUp(highest)
	from, to := points[0].at, points[len(points)-1].at
	c := chart{Top: number(top), Middle: number(top / 2), From: from, To: to}
	for _, value := range series {
		var line strings.Builder
		for _, p := range points {
			x := float64(p.at.Sub(from)) / float64(max(to.Sub(from), 1))
			fmt.Fprintf(&line, "%.0f,%.0f ", x*chartSize, (1-value(p)/float64(top))*chartSize)
		}
		c.Lines = append(c.Lines, line.String())
	}
	return c
}

// roundUp returns an even digit followed by zeros, or a power of ten, so that its half is round too.
func roundUp(value float64) int64 {
	step := 2 * math.Pow(10, math.Floor(math.Log10(max(value, 1))))
	return int64(max(math.Ceil(value/step), 1) * step)
}

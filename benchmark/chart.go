package main

import (
	"fmt"
	"html"
	"strings"
)

const (
	panelWidth  = 420
	panelHeight = 176
	labelWidth  = 135
	barWidth    = 210
	barPitch    = 20
	titleHeight = 36
)

// chart draws the rates of the main workloads as an SVG image, each on its own scale.
func (r report) chart() string {
	var panels strings.Builder
	count := 0
	for _, row := range r.Rows {
		if row.Workload.Set == "main" {
			fmt.Fprintf(&panels, `<g transform="translate(%d %d)">`+"\n%s</g>\n", count%2*panelWidth, titleHeight+count/2*panelHeight, row.panel())
			count++
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="22" font-size="14">Messages a second on RocketMQ %s: the median, with a line from the slowest round to the fastest</text>
%s</svg>
`, 2*panelWidth, titleHeight+(count+1)/2*panelHeight, rocketMQVersion, panels.String())
}

func (r row) panel() string {
	var fastest float64
	for _, s := range r.Clients {
		fastest = max(fastest, s.Rate.Max)
	}
	x := func(rate float64) float64 { return labelWidth + barWidth*rate/fastest }

	var svg strings.Builder
	fmt.Fprintf(&svg, `<text x="12" y="16" font-weight="bold">%s</text>`+"\n", html.EscapeString(r.Workload.Title))
	for i, s := range r.Clients {
		colour, y := "#8c959f", 26+i*barPitch
		switch s.Client {
		case ours:
			colour = "#0a7ea4"
		case bare:
			colour = "#d8dee4"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-6, y+11, s.Client)
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`, labelWidth, y, x(s.Rate.Median)-labelWidth, colour)
		fmt.Fprintf(&svg, `<path d="M%.1f %dH%.1f" stroke="#1f2328"/>`, x(s.Rate.Min), y+7, x(s.Rate.Max))
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%s</text>`+"\n", x(s.Rate.Max)+5, y+11, figure(s.Rate.Median))
	}
	return svg.String()
}

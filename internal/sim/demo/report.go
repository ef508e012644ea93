package demo

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/stateproxy/stateproxy/envs"
	"github.com/stateproxy/stateproxy/proxy"
)

const chartWidth, chartHeight = 60, 8

var marks = map[proxy.Mode]byte{proxy.ModeOff: 'x', proxy.ModeStep: 'o'}

// Progress returns an Options.Progress that redraws one line on a terminal, and
// otherwise writes a line for each quarter of a run.
func Progress(w io.Writer, steps int, terminal bool) func(proxy.Mode, int, envs.Score) {
	return func(mode proxy.Mode, step int, score envs.Score) {
		const width = 20
		line := fmt.Sprintf("%-4s [%-*s] %d/%d  score %.2f", mode, width, strings.Repeat("=", width*step/steps), step, steps, score.Value())
		switch {
		case terminal && step < steps:
			fmt.Fprint(w, "\r"+line)
		case terminal:
			fmt.Fprintln(w, "\r"+line)
		case 4*step/steps > 4*(step-1)/steps:
			fmt.Fprintln(w, line)
		}
	}
}

// String is the report for a terminal.
func (r *Result) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Warehouse, %d steps, seed %d, --keep %d, model %q\n\n", r.Steps, r.Seed, r.Keep, r.Model)
	const row = "%-4s  %5s  %12s  %14s  %17s\n"
	fmt.Fprintf(&b, row, "mode", "score", "total tokens", "largest prompt", "proxy's own calls")
	for _, arm := range r.Arms {
		fmt.Fprintf(&b, row, arm.Mode, fmt.Sprintf("%.2f", arm.Score), humanize.Comma(arm.TotalTokens), humanize.Comma(arm.MaxPrompt), fmt.Sprint(arm.OwnCalls))
	}
	b.WriteString("\n" + r.chart() + "\n")
	for _, arm := range r.Arms {
		if arm.Stopped != "" {
			fmt.Fprintf(&b, "%s stopped after %d of %d steps: %s\n", arm.Mode, arm.Steps, r.Steps, arm.Stopped)
		}
	}
	switch {
	case r.TokenRatio >= 1:
		fmt.Fprintf(&b, "Token ratio: off used %.1f times the tokens of step. Prompt caching would narrow the gap in cost.\n", r.TokenRatio)
	case r.TokenRatio > 0:
		fmt.Fprintf(&b, "Token ratio: off used %.2f times the tokens of step. On this run, state did not pay for itself.\n", r.TokenRatio)
	}
	if slices.ContainsFunc(r.Arms, func(arm Arm) bool { return arm.Estimated }) {
		b.WriteString("The endpoint did not report usage, so the counts are estimates.\n")
	}
	if r.Scripted {
		b.WriteString("The model is scripted. It decides from each request alone, so the score shows that the proxy\n" +
			"lost no fact, not how a real model would do. For a real one: --upstream URL --model NAME\n")
	}
	return b.String()
}

func (r *Result) chart() string {
	top := int64(1)
	for _, arm := range r.Arms {
		top = max(top, arm.MaxPrompt)
	}
	rows := make([][]byte, chartHeight)
	for i := range rows {
		rows[i] = bytes.Repeat([]byte{' '}, chartWidth)
	}
	for _, arm := range r.Arms {
		for column := range chartWidth {
			if step := column * (r.Steps - 1) / (chartWidth - 1); step < len(arm.Prompts) {
				height := (arm.Prompts[step]*(chartHeight-1) + top/2) / top
				rows[chartHeight-1-height][column] = marks[arm.Mode]
			}
		}
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Prompt tokens by step (%c off, %c step)\n", marks[proxy.ModeOff], marks[proxy.ModeStep])
	labels := map[int]string{0: humanize.Comma(top), chartHeight - 1: "0"}
	for i, row := range rows {
		fmt.Fprintf(&b, "%8s |%s\n", labels[i], bytes.TrimRight(row, " "))
	}
	fmt.Fprintf(&b, "%8s +%s\n%8s  1%*d\n", "", strings.Repeat("-", chartWidth), "", chartWidth-1, r.Steps)
	return b.String()
}

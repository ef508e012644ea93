//go:build linux

package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"text/tabwriter"
	"time"
)

// cell is a contender at a size or a stage.
type cell struct{ contender, at string }

type results struct {
	requests map[cell]requestFigures
	events   map[cell]eventFigures
	memory   map[string]memoryFigures
	scale    map[string]scaleFigures
}

type table struct{ *tabwriter.Writer }

func (b *bench) newTable(title string, columns ...any) table {
	fmt.Fprintf(b.out, "\n%s\n", title)
	t := table{tabwriter.NewWriter(b.out, 0, 0, 2, ' ', tabwriter.AlignRight)}
	t.row("", columns...)
	return t
}

func (t table) row(name string, cells ...any) {
	fmt.Fprintf(t, "%-11s\t", name)
	for _, c := range cells {
		fmt.Fprint(t, c, "\t")
	}
	fmt.Fprintln(t)
}

func only(applies bool, figure any) any {
	if !applies {
		return "-"
	}
	return figure
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.2f", ratio(d, time.Millisecond)) }

func (b *bench) describeMachine() {
	info, _ := os.ReadFile("/proc/cpuinfo")
	_, model, _ := strings.Cut(string(info), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")
	loads, _ := os.ReadFile("/proc/loadavg")
	load, _, _ := strings.Cut(string(loads), " ")
	fmt.Fprintf(b.out, "%d cores of %s %s, load %s, %s. The upstream is scripted.\n", runtime.NumCPU(), runtime.GOARCH, model, load, runtime.Version())
}

// target is an upper limit on a figure of auto on Redis.
type target struct {
	what          string
	figure, limit float64
}

func (t target) verdict() string {
	if t.figure >= 0 && t.figure <= t.limit {
		return "met"
	}
	return "missed"
}

// targets are those that this run has the figures for.
func (r results) targets(judged string, openStreams int) (list []target) {
	for _, t := range []struct {
		what       string
		at         string
		comparedTo cell
		limit      float64
	}{
		{"CPU per request at 100KB, × bare", "100KB", cell{bareName, "100KB"}, 4},
		{"CPU per request at 1MB, × bare", "1MB", cell{bareName, "1MB"}, 2},
		{"CPU per request at 10MB, × its own at 1MB", "10MB", cell{judged, "1MB"}, 10},
	} {
		if own, base := r.requests[cell{judged, t.at}].cpu, r.requests[t.comparedTo].cpu; own > 0 && base > 0 {
			list = append(list, target{t.what, ratio(own, base), t.limit})
		}
	}
	var held, most int
	streamed := false
	for _, s := range stages {
		if own, ok := r.events[cell{judged, s.name}]; ok {
			list = append(list, target{"CPU per streamed event " + s.name + ", × bare", ratio(own.cpu, r.events[cell{bareName, s.name}].cpu), 1.5})
			held, streamed = held+own.held, true
		}
	}
	for _, s := range sizes {
		if own, ok := r.requests[cell{judged, s.name}]; ok {
			held, most, streamed = held+own.held, max(most, own.trips.most), true
		}
	}
	if streamed {
		list = append(list, target{"streams with a held text delta", float64(held), 0})
	}
	if most > 0 {
		list = append(list, target{"most store round trips on a warm request", float64(most), 2})
	}
	m, ok := r.memory[judged]
	if ok && openStreams >= targetStreams {
		list = append(list, target{fmt.Sprintf("MB with %d open streams", openStreams), m.open, 400},
			target{"copies of a body: one, and half for the collector's slack", m.copies, 1.5})
	}
	if ok {
		list = append(list, target{"MB idle", m.fresh, 60}, target{"MB idle after use", m.used, 60}, target{"seconds to ready", m.ready.Seconds(), 0.5})
	}
	return append(list, r.scaleTargets(judged)...)
}

func (b *bench) printTargets() {
	for _, judged := range []string{judgedName, messagesName} {
		targets := b.results.targets(judged, b.openStreams)
		if len(targets) > 0 {
			fmt.Fprintf(b.out, "\nTargets for %s\n", judged)
		}
		for _, t := range targets {
			fmt.Fprintf(b.out, "  %-6s  %7.2f  at most %-4g %s\n", t.verdict(), t.figure, t.limit, t.what)
		}
	}
}

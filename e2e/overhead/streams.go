//go:build linux

package main

import (
	"fmt"
	"time"
)

const (
	streamsEach = 10
	longStream  = 200
)

// stage is a point in a session's life. After a cut, text passes the recall filter.
type stage struct {
	name  string
	bytes int
	cut   bool
}

var stages = []stage{{"before-cut", 10 * kb, false}, {"after-cut", 400 * kb, true}}

type eventFigures struct {
	cpu  time.Duration
	held int
}

func (b *bench) measureStreams() error {
	for _, s := range stages {
		if err := b.withFleet(func(f fleet) error { return b.measureEvents(f, s) }); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

// measureEvents takes the cost of streams with one delta from that of long ones.
func (b *bench) measureEvents(f fleet, s stage) error {
	n := b.scaled(streamsEach)
	if err := f.together(func(in *instance) error { return in.warm(s.bytes, 2*n, 0) }); err != nil {
		return err
	}
	short, err := b.interleave(f, n, func(in *instance) (outcome, error) { return b.askInStep(in, 1) })
	if err != nil {
		return err
	}
	var long []tally
	if err := b.profiled(f, s.name, func() (err error) {
		long, err = b.interleave(f, n, func(in *instance) (outcome, error) { return b.askInStep(in, 1+longStream) })
		return err
	}); err != nil {
		return err
	}
	t := b.newTable(fmt.Sprintf("Streamed events, %s: %d each", s.name, n*longStream), "CPU µs", "× bare", "cut", "streams with a held delta")
	for i := 1; i < len(f); i++ {
		in, cut := f[i], long[i].compacted()
		if wanted := s.cut && in.cuts(); in.mode == "auto" && (wanted && cut < n || !wanted && cut > 0) {
			return in.blame(fmt.Errorf("it cut %d of %d requests", cut, n))
		}
		figures := eventFigures{(long[i].cpuEach() - short[i].cpuEach()) / longStream, long[i].held() + short[i].held()}
		b.results.events[cell{in.name, s.name}] = figures
		t.row(in.name, fmt.Sprintf("%.1f", ratio(figures.cpu, time.Microsecond)), fmt.Sprintf("%.2f", ratio(figures.cpu, b.results.events[cell{bareName, s.name}].cpu)),
			only(in.mode != "", fmt.Sprintf("%d%%", 100*cut/n)), figures.held)
	}
	return t.Flush()
}

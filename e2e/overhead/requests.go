//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"
)

// size is a length of history, and how many requests are measured at it.
type size struct {
	name            string
	bytes, requests int
}

func (s size) String() string { return s.name }

var sizes = []size{{"10KB", 10 * kb, 300}, {"100KB", 100 * kb, 210}, {"1MB", mb, 150}, {"10MB", 10 * mb, 50}}

const (
	firstTokenRequests = 20
	tripRequests       = 24
)

type requestFigures struct {
	cpu   time.Duration
	trips trips
	held  int
}

func (b *bench) measureRequests() error {
	for _, s := range sizes {
		if slices.Contains(b.sizes, s.name) {
			if err := b.withFleet(func(f fleet) error { return b.measureSize(f, s) }); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	return nil
}

func (b *bench) measureSize(f fleet, s size) error {
	n := b.scaled(s.requests)
	if err := f.together(func(in *instance) error { return in.warm(s.bytes, n, firstTokenRequests+tripRequests) }); err != nil {
		return err
	}
	var whole []tally
	if err := b.profiled(f, s.name, func() (err error) {
		whole, err = b.interleave(f, n, func(in *instance) (outcome, error) { return in.ask(in.workload.next()) })
		return err
	}); err != nil {
		return err
	}
	streamed, err := b.interleave(f, firstTokenRequests, func(in *instance) (outcome, error) { return b.askInStep(in, 1) })
	if err != nil {
		return err
	}

	t := b.newTable(fmt.Sprintf("%s: %d requests each, of %.0f KB on average", s.name, n, whole[0].meanBytes()/kb),
		"CPU ms", "× bare", "Redis ms", "+p50 ms", "+p99 ms", "+first token ms", "RSS MB", "cut", "folds", "trips", "most", "all trips")
	for i, in := range f[1:] {
		own, first := whole[i+1], streamed[i+1]
		resident, err := in.process.resident()
		if err == nil {
			err = own.checkCuts(in, s.bytes >= mb)
		}
		figures := requestFigures{cpu: own.cpuEach(), held: first.held()}
		if err == nil && in.redis != nil {
			figures.trips, err = in.countTrips(tripRequests)
		}
		if err != nil {
			return in.blame(err)
		}
		b.results.requests[cell{in.name, s.name}] = figures
		onRedis, ours := in.redis != nil, in.mode != ""
		t.row(in.name, milliseconds(figures.cpu), fmt.Sprintf("%.2f", ratio(own.cpu, whole[1].cpu)), only(onRedis, milliseconds(own.redisCPU/time.Duration(n))),
			milliseconds(own.took(50)-whole[0].took(50)), milliseconds(own.took(99)-whole[0].took(99)), milliseconds(first.took(50)-streamed[0].took(50)),
			fmt.Sprintf("%.0f", resident), only(ours, fmt.Sprintf("%d%%", 100*own.compacted()/n)), only(ours, own.folds),
			only(onRedis, fmt.Sprintf("%.1f", figures.trips.mean)), only(onRedis, figures.trips.most), only(onRedis, fmt.Sprintf("%.1f", figures.trips.all)))
	}
	return t.Flush()
}

// checkCuts refuses a figure that was not measured under the conditions that its row names.
func (t tally) checkCuts(in *instance, long bool) error {
	switch {
	case in.neverFolds && (t.compacted() > 0 || t.folds > 0):
		return fmt.Errorf("it should forward whole bodies, but cut %d requests and folded %d times", t.compacted(), t.folds)
	case in.cuts() && long && t.compacted() == 0:
		return fmt.Errorf("it cut none of %d requests, so compaction was not measured", len(t.outcomes))
	}
	return nil
}

func (t tally) cpuEach() time.Duration { return t.cpu / time.Duration(len(t.outcomes)) }

func (t tally) compacted() int { return t.count(func(o outcome) bool { return o.compacted }) }

func (t tally) held() int { return t.count(func(o outcome) bool { return o.held }) }

func (t tally) count(matches func(outcome) bool) (n int) {
	for _, o := range t.outcomes {
		if matches(o) {
			n++
		}
	}
	return n
}

func (t tally) meanBytes() (mean float64) {
	for _, o := range t.outcomes {
		mean += float64(o.bytes) / float64(len(t.outcomes))
	}
	return mean
}

// took is a percentile by nearest rank.
func (t tally) took(percentile int) time.Duration {
	var times []time.Duration
	for _, o := range t.outcomes {
		times = append(times, o.took)
	}
	slices.Sort(times)
	return times[(len(times)*percentile+99)/100-1]
}

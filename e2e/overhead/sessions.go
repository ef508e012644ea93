//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
)

const (
	fewSessions, manySessions = 20, 2000
	sessionBytes              = 300 * kb
	// A session takes openingSteps to be parsed, folded and cut, and is then measured for measuredSteps.
	openingSteps, measuredSteps = 2, 5
	shortHistory, longHistory   = 20_000, 40_000
)

// scaleFigures compare a heavy load's CPU per step with a light one's.
type scaleFigures struct{ sessions, exchanges, resident float64 }

func (r results) scaleTargets(judged string) []target {
	f, ok := r.scale[judged]
	if !ok {
		return nil
	}
	return []target{
		{fmt.Sprintf("CPU per step with %d live sessions, × its own with %d", manySessions, fewSessions), f.sessions, 1.5},
		{fmt.Sprintf("MB with %d live sessions", manySessions), f.resident, 700},
		{fmt.Sprintf("CPU per step at %d exchanges, × its own at %d", longHistory, shortHistory), f.exchanges, 2.5},
	}
}

// population is sessions that take turns on a process of their own.
type population struct {
	*instance
	sessions []*conversation
	turn     int
	tally
}

func (p *population) step() (outcome, error) {
	p.turn++
	return p.ask(p.sessions[p.turn%len(p.sessions)])
}

// open replaces the sessions by n that have taken their opening steps.
func (p *population) open(n int, begin func() (*conversation, error)) error {
	p.sessions = nil
	for range n {
		c, err := begin()
		if err != nil {
			return err
		}
		p.sessions = append(p.sessions, c)
	}
	for range openingSteps {
		for range n {
			if _, err := p.step(); err != nil {
				return p.blame(err)
			}
		}
		if err := p.process.settle(); err != nil {
			return err
		}
	}
	return nil
}

func (p *population) openSessions(n int) error {
	const growth = (openingSteps + measuredSteps/2) * exchangeBytes
	return p.open(n, func() (*conversation, error) { return p.newConversation(sessionBytes - growth) })
}

func (p *population) openHistory(exchanges int) error {
	return p.open(1, func() (*conversation, error) {
		c, err := p.newConversation(0)
		for n := range exchanges {
			c.head = c.protocol.appendExchange(c.head, message{Role: "assistant", Calls: []toolCall{newCall("")}}, fmt.Appendf(nil, `"line %d"`, n))
		}
		return c, err
	})
}

// measure adds n steps to the tally, with any work that they leave behind.
func (p *population) measure(n int) error {
	before, err := p.process.cpu()
	for i := 0; i < n && err == nil; i++ {
		var o outcome
		o, err = p.step()
		p.outcomes = append(p.outcomes, o)
	}
	if err := errors.Join(err, p.process.settle()); err != nil {
		return p.blame(err)
	}
	after, err := p.process.cpu()
	p.cpu += after - before
	return err
}

// load says how a population begins, and what it does in each round.
type load struct {
	name           string
	prepare, round func(*population) error
}

func historyLoad(exchanges int) load {
	return load{
		fmt.Sprintf("%d exchanges", exchanges),
		func(p *population) error { return p.openHistory(exchanges) },
		func(p *population) error { return p.measure(measuredSteps) },
	}
}

// The few sessions are replaced in each round, so that they are as old as the many.
var scaleLoads = []load{
	{
		fmt.Sprintf("%d sessions", fewSessions),
		func(p *population) error { return p.openSessions(fewSessions) },
		func(p *population) error {
			if err := p.openSessions(fewSessions); err != nil {
				return err
			}
			return p.measure(fewSessions * measuredSteps)
		},
	},
	{
		fmt.Sprintf("%d sessions", manySessions),
		func(p *population) error { return p.openSessions(manySessions) },
		func(p *population) error { return p.measure(manySessions * measuredSteps / rounds) },
	},
	historyLoad(shortHistory), historyLoad(longHistory),
}

func (b *bench) measureSessions() error {
	for _, c := range b.chosen {
		if c.name != judgedName && c.name != messagesName {
			continue
		}
		// A history that outgrows the window is folded at once. Otherwise that would take dozens of steps for each session.
		c.flags = []string{"--context-window", "64000"}
		t := b.newTable("Live sessions and long histories, on "+c.name, "load", "steps", "KB", "CPU ms", "RSS MB", "cut")
		var f scaleFigures
		var err error
		if f.sessions, f.resident, err = b.compareLoads(c, t, scaleLoads[:2]); err != nil {
			return err
		}
		if f.exchanges, _, err = b.compareLoads(c, t, scaleLoads[2:]); err != nil {
			return err
		}
		b.results.scale[c.name] = f
		if err := t.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// compareLoads runs a light and a heavy load in turn. It returns the ratio of
// their CPU per step, and the heavy one's resident set.
func (b *bench) compareLoads(c contender, t table, pair []load) (cpuRatio, resident float64, err error) {
	var populations [2]population
	// The heavy load comes first, or the light one would idle until its caches were dropped.
	for i, l := range slices.Backward(pair) {
		p := &populations[i]
		if p.instance, err = b.start(c); err != nil {
			return 0, 0, err
		}
		defer p.stop()
		p.text.again = b.corpus
		if err := l.prepare(p); err != nil {
			return 0, 0, err
		}
	}
	for turn := range 2 * rounds {
		if err := pair[turn%2].round(&populations[turn%2]); err != nil {
			return 0, 0, err
		}
	}
	for i, p := range populations {
		resident, err = p.process.resident()
		if err := errors.Join(err, p.checkCuts(p.instance, true)); err != nil {
			return 0, 0, p.blame(err)
		}
		steps := len(p.outcomes)
		t.row("", pair[i].name, steps, int(p.meanBytes()/kb), milliseconds(p.cpuEach()), int(resident), fmt.Sprintf("%d%%", 100*p.compacted()/steps))
	}
	return ratio(populations[1].cpuEach(), populations[0].cpuEach()), resident, nil
}

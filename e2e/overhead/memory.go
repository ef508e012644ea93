//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	targetStreams = 2000
	// Large bodies show how many copies of each are kept. They fit the model's window.
	largeStreams, largeBody = 200, 500 * kb
)

// memoryFigures are in MB, but for the times and copies.
type memoryFigures struct {
	ready, firstReply time.Duration
	fresh, used, open float64
	// copies is the growth of the resident set over the bytes of the bodies.
	copies float64
}

func (b *bench) measureMemory() error {
	t := b.newTable("Start-up and resident memory", "ready ms", "first reply ms", "idle MB", "idle after use MB",
		fmt.Sprintf("%d streams MB", b.openStreams), "copies of a body")
	for _, c := range b.chosen {
		if c.fewStreams {
			continue
		}
		var m memoryFigures
		for _, measure := range []func(*instance, *memoryFigures) error{b.measureIdleAndOpen, b.measureCopies} {
			in, err := b.start(c)
			if err != nil {
				return err
			}
			err = in.blame(measure(in, &m))
			if in.stop(); err != nil {
				return err
			}
		}
		b.results.memory[c.name] = m
		t.row(c.name, m.ready.Milliseconds(), m.firstReply.Milliseconds(), fmt.Sprintf("%.0f", m.fresh), fmt.Sprintf("%.0f", m.used),
			fmt.Sprintf("%.0f", m.open), fmt.Sprintf("%.2f", m.copies))
	}
	return t.Flush()
}

func (in *instance) residentAtRest() (float64, error) {
	if err := in.process.settle(); err != nil {
		return 0, err
	}
	return in.process.resident()
}

func (b *bench) measureIdleAndOpen(in *instance, m *memoryFigures) (err error) {
	m.ready = in.ready
	if m.fresh, err = in.residentAtRest(); err != nil {
		return err
	}
	if err := in.warm(100*kb, 100, 0); err != nil {
		return err
	}
	if m.used, err = in.residentAtRest(); err != nil {
		return err
	}
	m.open, err = b.holdStreams(in, b.openStreams, func() (*conversation, error) { return in.newConversation(10 * kb) })
	return err
}

// measureCopies opens forks of one history, which has been sent before so that
// the growth is that of the bodies and not of the tokenizer.
func (b *bench) measureCopies(in *instance, m *memoryFigures) error {
	small, smallErr := in.newConversation(10 * kb)
	large, err := in.newConversation(largeBody)
	if err := errors.Join(smallErr, err); err != nil {
		return err
	}
	first, err := in.ask(small)
	if m.firstReply = first.took; err != nil {
		return err
	}
	if _, err := in.ask(large); err != nil {
		return err
	}
	before, err := in.residentAtRest()
	if err != nil {
		return err
	}
	n := min(largeStreams, b.openStreams)
	during, err := b.holdStreams(in, n, func() (*conversation, error) {
		fork := &conversation{protocol: large.protocol, text: in.text, head: slices.Clone(large.head)}
		return fork, fork.extend(message{Role: "assistant", Calls: []toolCall{newCall("")}})
	})
	m.copies = (during - before) * mb / float64(n*len(large.head))
	return err
}

// holdStreams opens n streams, a few at a time, and reads the resident set
// while each has had its first text. Then all must end well.
func (b *bench) holdStreams(in *instance, n int, next func() (*conversation, error)) (resident float64, err error) {
	const atOnce = 8
	release, opening, failures := make(chan struct{}), make(chan struct{}, atOnce), make(chan error, n)
	// Two deltas, as a gateway may keep the latest back.
	b.upstream.script.Store(&script{deltas: 2, pace: func(sent int) {
		if sent > len(words[0]) {
			<-release
		}
	}})
	var streams sync.WaitGroup
	for i := 0; i < n && len(failures) == 0; i++ {
		var c *conversation
		if c, err = next(); err != nil {
			break
		}
		opening <- struct{}{}
		streams.Go(func() {
			opened := sync.OnceFunc(func() { <-opening })
			defer opened()
			if _, _, err := in.stream(c.body(in.model(), true), func(int) { opened() }); err != nil {
				failures <- err
			}
		})
	}
	for range atOnce {
		opening <- struct{}{}
	}
	if err == nil {
		resident, err = in.residentAtRest()
	}
	close(release)
	streams.Wait()
	close(failures)
	return resident, cmp.Or(err, <-failures)
}

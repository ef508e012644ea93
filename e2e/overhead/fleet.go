//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// instance is a contender that is running, with a store of its own.
type instance struct {
	contender
	dir, address, redisAddress string
	process, redis             *process
	headers                    map[string]string
	client                     *http.Client
	// ready is the time from exec to the first 200.
	ready time.Duration
	// text is where this instance's sessions have got to in the corpus.
	text     *reader
	workload workload
}

func (b *bench) start(c contender) (*instance, error) {
	in := &instance{
		contender: c, address: b.upstream.server.Addr, text: &reader{corpus: b.corpus},
		client: &http.Client{Timeout: patience, Transport: &http.Transport{DisableCompression: true}},
	}
	if c.command == nil {
		return in, nil
	}
	if err := b.launch(in); err != nil {
		in.stop()
		return nil, fmt.Errorf("starting %s: %w", c.name, err)
	}
	return in, nil
}

func (b *bench) launch(in *instance) (err error) {
	if in.dir, err = os.MkdirTemp(b.dir, in.name); err != nil {
		return err
	}
	if in.store == "redis" {
		if err := in.startRedis(); err != nil {
			return err
		}
	}
	if in.address, err = freeAddress(); err != nil {
		return err
	}
	l, err := in.command(b, in)
	if err != nil {
		return err
	}
	began := time.Now()
	if in.process, err = startProcess(in.dir, l.env, l.argv); err != nil {
		return err
	}
	err = in.process.await(func() bool {
		response, err := in.client.Get("http://" + in.address + l.readyPath)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	in.ready, in.headers = time.Since(began), l.headers
	return err
}

func (in *instance) startRedis() (err error) {
	if in.redisAddress, err = freeAddress(); err != nil {
		return err
	}
	if in.redis, err = startProcess(in.dir, nil, []string{"redis-server", "--bind", "127.0.0.1", "--port", portOf(in.redisAddress), "--save", ""}); err != nil {
		return err
	}
	return in.redis.await(func() bool {
		conn, err := net.Dial("tcp", in.redisAddress)
		return err == nil && conn.Close() == nil
	})
}

func (in *instance) stop() {
	in.client.CloseIdleConnections()
	in.process.stop()
	in.redis.stop()
}

// fleet is the instances that one table compares. The first is direct.
type fleet []*instance

// withFleet starts new processes, so that no figure depends on an earlier table.
func (b *bench) withFleet(work func(fleet) error) error {
	var f fleet
	for _, c := range append([]contender{direct}, b.chosen...) {
		in, err := b.start(c)
		if err != nil {
			return err
		}
		defer in.stop()
		f = append(f, in)
	}
	return work(f)
}

// together does unmeasured work on all instances at once.
func (f fleet) together(work func(*instance) error) error {
	failures := make([]error, len(f))
	var group sync.WaitGroup
	for i, in := range f {
		group.Go(func() { failures[i] = in.blame(work(in)) })
	}
	group.Wait()
	return errors.Join(failures...)
}

func (in *instance) blame(err error) error {
	if err == nil {
		return nil
	}
	return in.process.explain(fmt.Errorf("%s: %w", in.name, err))
}

func (f fleet) settle() error {
	return f.together(func(in *instance) error { return in.process.settle() })
}

const rounds = 10

// tally is what one instance did in the measured rounds.
type tally struct {
	outcomes      []outcome
	cpu, redisCPU time.Duration
	folds         int64
}

// interleave has each instance make n calls, one at a time, in rounds that each
// begin with another instance. The clocks run from before the first round until
// all are idle after the last, so work done out of turn counts too.
func (b *bench) interleave(f fleet, n int, call func(*instance) (outcome, error)) ([]tally, error) {
	tallies := make([]tally, len(f))
	read := func(sign int64) error {
		for i, in := range f {
			cpu, err := in.process.cpu()
			redisCPU, redisErr := in.redis.cpu()
			if err := errors.Join(err, redisErr); err != nil {
				return err
			}
			tallies[i].cpu += time.Duration(sign) * cpu
			tallies[i].redisCPU += time.Duration(sign) * redisCPU
			tallies[i].folds += sign * b.upstream.foldsFor(in.name).Load()
		}
		return nil
	}
	if err := read(-1); err != nil {
		return nil, err
	}
	for round := range rounds {
		for turn := range f {
			i := (round + turn) % len(f)
			for range n / rounds {
				o, err := call(f[i])
				if err != nil {
					return nil, f[i].blame(err)
				}
				tallies[i].outcomes = append(tallies[i].outcomes, o)
			}
		}
	}
	if err := f.settle(); err != nil {
		return nil, err
	}
	return tallies, read(+1)
}

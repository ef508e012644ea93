//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"

	"github.com/stateproxy/stateproxy/internal/server"
	"github.com/stateproxy/stateproxy/internal/server/config"
)

// profiledRole is the first argument with which this program stands in for
// `stateproxy serve`, so that the product needs no profiling flag.
const profiledRole = "serve"

// serveProfiled takes orders on its standard input, and answers each with a
// line: a path starts a CPU profile, and an empty line ends it.
func serveProfiled(args []string) error {
	settings := config.New()
	flags := settings.Flags()
	if err := errors.Join(flags.Parse(args[1:]), settings.Load(flags)); err != nil {
		return err
	}
	s, err := server.Start(settings, server.NewLogger(os.Stderr, settings), nil)
	if err != nil {
		return err
	}
	var file *os.File
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); fmt.Println() {
		if orders.Text() == "" {
			pprof.StopCPUProfile()
			err = file.Close()
		} else if file, err = os.Create(orders.Text()); err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			return err
		}
	}
	return s.Stop(context.Background())
}

// profiled runs work under a profile of each stateproxy, if --profile asks for that.
func (b *bench) profiled(f fleet, label string, work func() error) error {
	if b.profiles == "" {
		return work()
	}
	dir, err := filepath.Abs(b.profiles)
	if err := errors.Join(err, os.MkdirAll(dir, 0o750)); err != nil {
		return err
	}
	order := func(line func(*instance) string) error {
		return f.together(func(in *instance) error {
			if in.mode == "" {
				return nil
			}
			return in.process.order(line(in))
		})
	}
	if err := order(func(in *instance) string { return filepath.Join(dir, in.name+"-"+label+".prof") }); err != nil {
		return err
	}
	return errors.Join(work(), order(func(*instance) string { return "" }))
}

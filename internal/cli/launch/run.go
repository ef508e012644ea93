package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/cli/display"
	"github.com/stateproxy/stateproxy/internal/cli/report"
	"github.com/stateproxy/stateproxy/internal/server"
	"github.com/stateproxy/stateproxy/internal/server/config"
	"github.com/stateproxy/stateproxy/proxy"
)

// Options are what a run needs besides the proxy's settings.
type Options struct {
	// Provider is the one to redirect, in an agent that has several.
	Provider string
	// LogFile defaults to a new file in the user's state folder.
	LogFile string
}

// Result is what became of a run.
type Result struct {
	ExitCode int              `json:"exit_code"`
	Sessions []string         `json:"sessions"`
	Totals   baseline.Totals  `json:"totals"`
	Savings  baseline.Savings `json:"savings"`
	Log      string           `json:"log"`
	Warnings []string         `json:"warnings"`
}

// recordTimeout bounds the last writes to a store that may be down.
const recordTimeout = 5 * time.Second

// Run starts a proxy, runs agent against it, and records the exit code as the
// outcome of the sessions that it saw.
func Run(ctx context.Context, settings *config.Settings, options Options, agent *exec.Cmd) (*Result, error) {
	logFile, err := openLog(options.LogFile, settings.TTL)
	if err != nil {
		return nil, err
	}
	defer logFile.Close()
	log := server.NewLogger(logFile, settings)
	divertLibraries(log)
	scratch, err := os.MkdirTemp("", "stateproxy-run-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)

	seen := tally{sessions: map[string]bool{}}
	s, err := server.Start(settings, log, seen.watch)
	if err != nil {
		return nil, err
	}
	log.Info("ready at "+s.URL+"/v1", "console", s.AdminURL)
	signals := catchSignals()
	defer signal.Stop(signals)
	result := &Result{Log: logFile.Name()}
	if err = redirect(agent, s.URL+"/v1", options.Provider, scratch); err == nil {
		result.ExitCode, err = supervise(agent, signals)
	}

	drain, cancel := context.WithTimeout(ctx, settings.ShutdownTimeout)
	defer cancel()
	go func() {
		select {
		case <-signals:
			cancel()
		case <-drain.Done():
		}
	}()
	_ = s.Proxy.Flush(drain) // Stop reports what is unfinished
	if err := recordOutcome(ctx, s, &seen, result.ExitCode == 0); err != nil {
		result.Warnings = append(result.Warnings, "the outcome was not recorded: "+err.Error())
	}
	if err := s.Stop(drain); err != nil {
		log.Warn("stopped with work unfinished", "error", err)
	}
	result.Sessions, result.Totals = seen.read()
	if result.Savings = result.Totals.Savings(); result.Totals.Steps == 0 {
		result.Warnings = append(result.Warnings, "no model request reached the proxy. The agent may ignore OPENAI_BASE_URL, "+
			"or use a provider of its own settings; in opencode, Codex and pi, name that one with --agent-provider")
	}
	return result, err
}

func recordOutcome(ctx context.Context, s *server.Server, seen *tally, success bool) error {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	sessions, _ := seen.read()
	if err := s.Proxy.Sync(ctx); err != nil {
		return err
	}
	var err error
	for _, id := range sessions {
		err = errors.Join(err, s.Backend.SetOutcome(ctx, id, baseline.Outcome{Success: success}))
	}
	return err
}

// tally counts this run's calls alone. The ledger has a resumed session's earlier ones too.
type tally struct {
	mu       sync.Mutex
	sessions map[string]bool
	totals   baseline.Totals
}

func (t *tally) watch(c *proxy.Config) {
	others := c.OnCall
	c.OnCall = func(call baseline.Call) {
		if others != nil {
			others(call)
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.sessions[call.Session] = true
		t.totals.Count(&call)
	}
}

func (t *tally) read() (sessions []string, totals baseline.Totals) {
	t.mu.Lock()
	defer t.mu.Unlock()
	totals.Add(&t.totals)
	return slices.Sorted(maps.Keys(t.sessions)), totals
}

// Write prints the result for a person.
func (r *Result) Write(w io.Writer) error {
	for _, warning := range r.Warnings {
		fmt.Fprintln(w, "stateproxy: warning:", display.Text(warning))
	}
	if r.Totals.Steps == 0 {
		return nil
	}
	const listed = 3
	sessions := strings.Join(r.Sessions[:min(len(r.Sessions), listed)], ", ")
	if len(r.Sessions) > listed {
		sessions += fmt.Sprintf(" and %d more", len(r.Sessions)-listed)
	}
	fmt.Fprintln(w)
	return display.Table(w, slices.Concat([][]string{{"stateproxy", sessions}}, report.TotalsRows(&r.Totals), [][]string{{"Log", r.Log}}))
}

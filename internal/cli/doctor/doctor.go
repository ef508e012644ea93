// Package doctor tries an endpoint with a few small calls, made through a
// private proxy, and recommends a mode for it.
package doctor

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/cli/display"
	"github.com/stateproxy/stateproxy/internal/server"
	"github.com/stateproxy/stateproxy/internal/server/config"
	"github.com/stateproxy/stateproxy/internal/storage"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/proxy"
)

// Options say what to try.
type Options struct {
	Model    string
	Protocol wire.Protocol
	// Timeout bounds each request.
	Timeout time.Duration
}

// Status is how a check went.
type Status string

// The statuses.
const (
	Passed   Status = "ok"
	Doubtful Status = "warn"
	Failed   Status = "fail"
)

// Check is one finding.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
}

// Report is all the findings. Mode is empty if the endpoint does not answer.
type Report struct {
	Checks []Check    `json:"checks"`
	Mode   proxy.Mode `json:"mode"`
	Why    string     `json:"why"`
	Calls  int64      `json:"calls"`
	Tokens int64      `json:"tokens"`
}

type examination struct {
	Options
	url, token, key       string
	hasTools, cacheMissed bool

	mu     sync.Mutex
	rows   []baseline.Call
	totals baseline.Totals
}

// Examine takes the upstream, its key and CA and the fold model from settings, and stores nothing.
func Examine(ctx context.Context, settings *config.Settings, options Options) (*Report, error) {
	e := &examination{Options: options, token: rand.Text()}
	own := config.New()
	own.Upstream, own.UpstreamKey, own.UpstreamKeyFile = settings.Upstream, settings.UpstreamKey, settings.UpstreamKeyFile
	own.UpstreamCA, own.FoldModel, own.ClientTokens = settings.UpstreamCA, settings.FoldModel, []string{e.token}
	own.Listen, own.AdminListen, own.Store = "127.0.0.1:0", "off", storage.Memory
	s, err := server.Start(own, slog.New(slog.DiscardHandler), func(c *proxy.Config) { e.key, c.OnCall = c.UpstreamKey, e.addRow })
	if err != nil {
		return nil, err
	}
	e.url = s.URL
	report := e.run(ctx)
	// A fold that outlasted its time-out is of no more use.
	now, cancel := context.WithCancel(ctx)
	cancel()
	_ = s.Stop(now)
	e.mu.Lock()
	defer e.mu.Unlock()
	report.Calls, report.Tokens = e.totals.Calls, e.totals.Savings().SentTokens
	return report, nil
}

func (e *examination) run(ctx context.Context) *Report {
	report := &Report{Why: "the endpoint does not answer"}
	check := func(name string, try func(context.Context) (Status, string)) Status {
		status, detail := try(ctx)
		report.Checks = append(report.Checks, Check{name, status, detail})
		return status
	}
	if check("answers", e.answers) == Failed {
		return report
	}
	check("streams", e.streams)
	check("tools", e.callsTools)
	check("cache", e.caches)
	inline, fold := check("patch", e.patches), check("fold", e.folds)
	switch {
	case inline == Failed && fold == Failed:
		report.Mode, report.Why = proxy.ModeOff, "this model did not keep a state; try another one as --fold-model"
	case fold == Failed:
		report.Mode, report.Why = proxy.ModeStep, "patches work in replies, but not in folds"
	case e.cacheMissed && inline == Passed:
		report.Mode, report.Why = proxy.ModeStep, "no cache was seen, so a cut pays at every step; if your bills show cached tokens, use auto"
	default:
		report.Mode, report.Why = proxy.ModeAuto, "folds work, and rare cuts keep any prompt cache warm"
	}
	return report
}

func (e *examination) addRow(row baseline.Call) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.rows = append(e.rows, row)
	e.totals.Count(&row)
}

func (e *examination) takeRows() (rows []baseline.Call) {
	e.mu.Lock()
	defer e.mu.Unlock()
	rows, e.rows = e.rows, nil
	return rows
}

// Write prints the report for a person.
func (r *Report) Write(w io.Writer) error {
	var rows [][]string
	for _, check := range r.Checks {
		rows = append(rows, []string{string(check.Status), check.Name, check.Detail})
	}
	if err := display.Table(w, rows); err != nil || r.Mode == "" {
		return err
	}
	_, err := fmt.Fprintf(w, "\nRecommended: --mode %s (%s).\nThis took %d calls and %d tokens.\n", r.Mode, r.Why, r.Calls, r.Tokens)
	return err
}

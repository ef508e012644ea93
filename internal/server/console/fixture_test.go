package console_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/envs"
	"github.com/stateproxy/stateproxy/envs/warehouse"
	"github.com/stateproxy/stateproxy/internal/server"
	"github.com/stateproxy/stateproxy/internal/server/config"
	"github.com/stateproxy/stateproxy/internal/sim/agent"
	"github.com/stateproxy/stateproxy/internal/sim/scripted"
)

// site is a whole server in front of a scripted model.
type site struct {
	*server.Server
	t *testing.T
}

func newSite(t *testing.T, model scripted.Model, adjust func(*config.Settings)) site {
	upstream := httptest.NewServer(scripted.New(model, scripted.Options{}))
	t.Cleanup(upstream.Close)
	settings := config.New()
	settings.Upstream, settings.Store, settings.Listen, settings.AdminListen = upstream.URL+"/v1", "memory", "127.0.0.1:0", "127.0.0.1:0"
	if adjust != nil {
		adjust(settings)
	}
	s, err := server.Start(settings, slog.New(slog.DiscardHandler), nil)
	must(t, err)
	site := site{s, t}
	t.Cleanup(site.stop)
	return site
}

// stop does not wait for the connections that a browser opens ahead of need.
func (s site) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = s.Stop(ctx)
}

// play runs an agent through the proxy. options are those of a /with/ URL.
func (s site) play(options, model string, steps int) {
	s.t.Helper()
	world := warehouse.New(envs.Options{Seed: 1, Steps: steps})
	a := agent.Agent{BaseURL: s.URL + "/with/" + options + "/v1", Key: "sk-test", Model: model}
	for run := a.Start(world); !world.Done(); {
		_, err := a.Step(s.t.Context(), world, run)
		must(s.t, err)
		must(s.t, s.Proxy.Flush(s.t.Context()))
	}
}

// book writes a session of one step straight to the ledger.
func (s site) book(id string, row baseline.Call) {
	s.t.Helper()
	row.ID, row.Session, row.Time, row.Kind, row.Route, row.Skill = "row", id, time.Now(), baseline.KindAgent, "default", "general"
	must(s.t, s.Backend.Append(s.t.Context(), row))
}

// bookExperiment gives each arm 40 sessions. Those in arm on cost less, and half of them fail.
func (s site) bookExperiment() {
	for i := range 80 {
		id, on := fmt.Sprintf("task-%02d", i), i%2 == 0
		row := baseline.Call{Model: "gpt-4o", Mode: "off", Arm: baseline.ArmOff, Reason: "ab-off", Long: true, InputUSD: 2.5, LatencyMS: float64(900 + i*37%200)}
		row.Baseline.Prompt = int64(40000 + i*7919%9000)
		if row.Usage = row.Baseline; on {
			row.Mode, row.Arm, row.Reason, row.Usage.Prompt = "auto", baseline.ArmOn, "", row.Baseline.Prompt/2
		}
		row.Cost, row.BaselineCost = certain(row.Usage.Prompt), certain(row.Baseline.Prompt)
		s.book(id, row)
		must(s.t, s.Backend.SetOutcome(s.t.Context(), id, baseline.Outcome{Success: i%4 != 0}))
	}
}

func certain(units int64) baseline.Cost {
	return baseline.Cost{Units: float64(units), UnitsNoCache: float64(units)}
}

func sessionPage(id string) string {
	return "session?id=" + strings.ReplaceAll(url.QueryEscape(id), "+", "%20")
}

package admin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/storage"
	"github.com/stateproxy/stateproxy/internal/testkit/redistest"
	"github.com/stateproxy/stateproxy/session"
)

const (
	storedSessions = 100_000
)

// maxRatios are the most look-ups that each request may take.
var maxRatios = map[string]float64{"overview": 20, "trend": 20, "list": 20, "search": 20, "fruitless": 50}

// BenchmarkLargeStore times the API's handler with 100,000 sessions stored,
// as ratios of medians to the look-up of one session. Each session has a
// single step, which makes the look-up as quick as it can be.
func BenchmarkLargeStore(b *testing.B) {
	b.Run("redis", func(b *testing.B) { benchmarkReads(b, redistest.Start(b).URL+"?timeout=30s") })
	b.Run("sqlite", func(b *testing.B) { benchmarkReads(b, filepath.Join(b.TempDir(), "store.db")) })
}

func benchmarkReads(b *testing.B, address string) {
	store := fill(b, address)
	defer store.Close()
	handler := Handler(Options{Store: store, Ledger: store})
	times := map[string][]float64{}
	for i := 0; b.Loop(); i++ {
		for name, path := range map[string]string{
			"lookup": "/api/sessions/" + storedID(i*7919%storedSessions), "overview": "/api/overview",
			"list": "/api/sessions", "search": "/api/sessions?q=odel-3", "fruitless": "/api/sessions?q=invoice", "trend": "/api/trend",
		} {
			request, recorder := httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil), httptest.NewRecorder()
			start := time.Now()
			handler.ServeHTTP(recorder, request)
			times[name] = append(times[name], float64(time.Since(start).Microseconds()))
			saysHowFar := strings.Contains(recorder.Body.String(), `"searched":`)
			if recorder.Code != http.StatusOK || saysHowFar != (name == "fruitless") || !saysHowFar && recorder.Body.Len() < 500 {
				b.Fatalf("%s: %d %s", path, recorder.Code, recorder.Body)
			}
		}
	}
	median := func(name string) float64 { return slices.Sorted(slices.Values(times[name]))[len(times[name])/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median("lookup"), "µs/lookup")
	for name, maxRatio := range maxRatios {
		ratio := median(name) / median("lookup")
		b.ReportMetric(ratio, name+"/lookup")
		if ratio >= maxRatio {
			b.Errorf("%s takes %.1f look-ups, want under %.0f", name, ratio, maxRatio)
		}
	}
}

func storedID(n int) string { return digest("session", n) }

func digest(parts ...any) string { return session.Sum(fmt.Sprintln(parts...)).String() }

func fill(b *testing.B, address string) storage.Backend {
	store, err := storage.Open(address, 0)
	must(b, err)
	var calls []baseline.Call
	var writes []session.Write
	for n := range storedSessions {
		id, key := storedID(n), digest("tenant")[:11]+":"+digest("key", n)
		writes = append(writes, session.Write{Key: session.Key(key), Checkpoint: &session.Checkpoint{
			Session: id, Written: time.Now().Unix(),
			Lineage: session.Lineage{Chains: []string{digest("chain", n)}, Environment: digest("environment"), Proof: digest("proof", n)},
		}})
		calls = append(calls, benchmarkStep(n, key))
		if len(calls) == 500 || n == storedSessions-1 {
			_, err := store.Put(b.Context(), writes...)
			must(b, err)
			must(b, store.Append(b.Context(), calls...))
			calls, writes = nil, nil
		}
	}
	return store
}

// benchmarkStep spreads sessions over 4 routes and 5 models.
func benchmarkStep(s int, checkpoint string) baseline.Call {
	return baseline.Call{
		ID: digest("row", s)[:16], Session: storedID(s), Time: time.Now(), Kind: baseline.KindAgent,
		Route: fmt.Sprint("route-", s%4), Model: fmt.Sprint("model-", s%5), Skill: "general", Mode: "auto", Arm: baseline.ArmOn,
		TraceID: digest("trace", s), Reason: "short", Status: 200, LatencyMS: 1834.271, Checkpoint: checkpoint, InputUSD: 2.5,
		Layout: baseline.Layout{Exchanges: 12, ProcedureTokens: 4100, KeptTokens: 9200},
		Usage:  baseline.Usage{Prompt: 13300, Cached: 12288, Output: 210}, Cost: baseline.Cost{Units: 3290.8, UnitsNoCache: 3290.8},
		Baseline: baseline.Usage{Prompt: 13300, Cached: 12288, Output: 210}, BaselineCost: baseline.Cost{Units: 3290.8, UnitsNoCache: 3290.8},
	}
}

//go:build faults

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stateproxy/stateproxy/e2e/internal/rig"
	"github.com/stateproxy/stateproxy/internal/testkit/redistest"
)

const sizedSessions = 30

// BenchmarkStoreSize uses the default settings. Each result has 1,000 tokens
// and adds 100 bytes to Σ.
func BenchmarkStoreSize(b *testing.B) {
	for _, backend := range []string{"redis", "sqlite"} {
		for _, mode := range []string{"auto", "step"} {
			for _, steps := range []int{1, 10, 50} {
				b.Run(fmt.Sprintf("%s/%s/%d", backend, mode, steps), func(b *testing.B) { measureStore(b, backend, mode, steps) })
			}
		}
	}
}

func measureStore(b *testing.B, backend, mode string, steps int) {
	store, size := sizedStore(b, backend)
	upstream := rig.StartUpstream(b)
	fill := func(sessions int) {
		r := rig.Serve(b, "--upstream", upstream.URL+"/v1", "--store", store)
		agents := make([]*rig.Agent, sessions)
		for i := range agents {
			agents[i] = rig.NewAgent(mode)
			agents[i].Note, agents[i].Filler = strings.Repeat(" note", 15), rig.Prose(1000)
		}
		// Taking turns gives each fold time to land, as a model's latency would.
		for range steps {
			for _, a := range agents {
				a.Walk(b, 1, r.URL)
			}
		}
		r.Terminate()
		r.ExitCode()
	}
	// One session pays for the tables and the scripts.
	fill(1)
	before, folds := size(), upstream.Folds.Load()
	fill(sizedSessions)
	perSession := float64(size()-before) / sizedSessions
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(perSession, "B/session")
	b.ReportMetric(perSession/float64(steps), "B/step")
	b.ReportMetric(float64(upstream.Folds.Load()-folds)/sizedSessions, "folds/session")
}

// sizedStore's size is right only while no proxy has the store open.
func sizedStore(b *testing.B, backend string) (store string, size func() int64) {
	if backend == "redis" {
		redis := redistest.Start(b)
		return redis.URL, func() int64 {
			used, _ := strconv.ParseInt(regexp.MustCompile(`used_memory:(\d+)`).FindStringSubmatch(redis.Do("INFO", "memory").(string))[1], 10, 64)
			return used
		}
	}
	path := filepath.Join(b.TempDir(), "store.db")
	return path, func() int64 {
		info, err := os.Stat(path)
		if _, walErr := os.Stat(path + "-wal"); err != nil || walErr == nil {
			b.Fatalf("the store was not closed into one file: %v", err)
		}
		return info.Size()
	}
}

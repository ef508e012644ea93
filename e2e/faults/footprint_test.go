//go:build faults

package faults

import (
	"net/http"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stateproxy/stateproxy/e2e/internal/rig"
)

// footprint is what an idle replica holds.
type footprint struct{ goroutines, heapMB float64 }

const (
	// spareGoroutines allows for a client of the store that is reconnecting.
	spareGoroutines = 4
	// spareHeapMB allows for what stands in for the store: each recent session's
	// newest checkpoint, and the records of an outage, which are kept for an hour.
	spareHeapMB = 16
	// cacheLife is a little longer than an idle replica keeps its other caches.
	cacheLife = 33 * time.Second
)

func scrape(t *testing.T, client *http.Client, r *rig.Replica) (metric func(name string) float64) {
	t.Helper()
	text := rig.Fetch(t, client, r.AdminURL+"/metrics", "").Text
	return func(name string) float64 {
		match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(text)
		if match == nil {
			t.Fatalf("/metrics has no %s:\n%.300s", name, text)
		}
		value, _ := strconv.ParseFloat(match[1], 64)
		return value
	}
}

// settle measures a replica once its goroutines are down to most, or have had time to be.
func (c *cluster) settle(t *testing.T, r *rig.Replica, most float64) (f footprint) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		// An idle connection holds goroutines, and is no leak.
		c.client.CloseIdleConnections()
		c.upstream.CloseClientConnections()
		if f.goroutines = scrape(t, c.client, r)("go_goroutines"); f.goroutines <= most || time.Now().After(deadline) {
			break
		}
	}
	// Scraping makes the garbage that brings on collections. Pooled buffers survive two.
	const collections = "go_gc_duration_seconds_count"
	enough := scrape(t, c.client, r)(collections) + 3
	for scrapes := 0; scrape(t, c.client, r)(collections) < enough; scrapes++ {
		if scrapes == 10_000 {
			t.Fatal("the replica does not collect its garbage")
		}
	}
	// The collector's goal is twice what it last found live. Unlike the heap's size, it counts no garbage.
	f.heapMB = scrape(t, c.client, r)("go_memstats_next_gc_bytes") / 2e6
	return f
}

// watchFootprint measures the first replica, which no test restarts, and
// returns the check that it has come back to that.
func (c *cluster) watchFootprint(t *testing.T) (check func(*testing.T)) {
	t.Helper()
	r := c.replica(0)
	idle := scrape(t, c.client, r)("go_goroutines")
	c.fleet(t).recover(t)
	before := c.settle(t, r, idle+spareGoroutines)
	return func(t *testing.T) {
		after := c.settle(t, r, idle+spareGoroutines)
		if after.heapMB > before.heapMB+spareHeapMB || !testing.Short() {
			time.Sleep(cacheLife)
			after = c.settle(t, r, idle+spareGoroutines)
		}
		t.Logf("%d requests audited, %d of them folds; goroutines %.0f -> %.0f; heap %.1f -> %.1f MB",
			c.upstream.Audited.Load(), c.upstream.Folds.Load(), idle, after.goroutines, before.heapMB, after.heapMB)
		if after.goroutines > idle+spareGoroutines || after.heapMB > before.heapMB+spareHeapMB {
			t.Error("the replica did not return to where it was")
		}
	}
}

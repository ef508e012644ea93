//go:build faults

package faults

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stateproxy/stateproxy/e2e/internal/rig"
	"github.com/stateproxy/stateproxy/internal/testkit/redistest"
	"github.com/stateproxy/stateproxy/internal/testkit/testagent"
)

var span = flag.Int("span", 10, "steps that each session takes under each fault, and again after it")

const (
	sessions = 200
	// warmUp is enough steps for a session in auto to have folded.
	warmUp = 5
	// mostSteps bounds a stage that waits on something other than the sessions.
	mostSteps    = 40
	mostAttempts = 30
)

// eagerFolds makes auto fold every few steps, as it would with no prompt cache.
var eagerFolds = []string{"--keep=1", "--fold-after=500", "--prices=read=1,write=1,output=1"}

// cluster is two replicas on one store, behind no sticky routing.
type cluster struct {
	t        *testing.T
	upstream *rig.Upstream
	args     []string
	client   *http.Client
	replicas [2]atomic.Pointer[rig.Replica]
	latest   *fleet
}

func newCluster(t *testing.T, store string, args ...string) *cluster {
	// As in Go's default client, an idle connection is dropped before the proxy would close it.
	transport := &http.Transport{MaxIdleConnsPerHost: sessions, IdleConnTimeout: 90 * time.Second}
	c := &cluster{t: t, upstream: rig.StartUpstream(t), client: &http.Client{Transport: transport}}
	c.args = slices.Concat([]string{"--upstream", c.upstream.URL + "/v1", "--store", store}, eagerFolds, args)
	for i := range c.replicas {
		c.start(i)
	}
	return c
}

func (c *cluster) start(i int)                { c.replicas[i].Store(rig.Serve(c.t, c.args...)) }
func (c *cluster) replica(i int) *rig.Replica { return c.replicas[i].Load() }

// outages counts the times that a replica has turned to its memory and back.
// The warning at the start of an outage would not do, as it is rate-limited.
func (c *cluster) outages() int {
	return strings.Count(c.replica(0).Log()+c.replica(1).Log(), "the store answers again")
}

// fleet is the sessions, in both modes and every protocol, streamed and not.
type fleet struct {
	*cluster
	agents []*rig.Agent
}

func (c *cluster) newFleet(t *testing.T) *fleet {
	f := &fleet{cluster: c}
	for i := range sessions {
		a := rig.NewAgent([]string{"step", "auto"}[i%2])
		a.Client, a.Stream = c.client, i/2%2 == 0
		a.Protocol = testagent.Protocols[(i/4+1)%len(testagent.Protocols)]
		f.agents = append(f.agents, a)
	}
	f.run(t, stage{steps: warmUp})
	return f
}

// stage is a stretch of every session's life.
type stage struct {
	steps int
	// fault strikes with requests in flight, and the sessions go on until it returns.
	fault func()
	// excuse says whether the fault explains an error, after which the agent
	// tries again. Without it no request may fail.
	excuse func(error) bool
}

// run returns how many errors were excused.
func (f *fleet) run(t *testing.T, s stage) int64 {
	t.Helper()
	var replies, excused atomic.Int64
	var agents sync.WaitGroup
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer agents.Wait()
	defer cancel()
	var struck atomic.Bool
	struck.Store(s.fault == nil)
	for i, a := range f.agents {
		agents.Go(func() {
			random := rand.New(rand.NewPCG(uint64(i), uint64(a.Steps)))
			for n := 0; n < s.steps || n < mostSteps && !struck.Load(); n++ {
				if n >= s.steps {
					time.Sleep(500 * time.Millisecond)
				}
				retries, err := f.step(ctx, a, random, s.excuse)
				if excused.Add(retries); err != nil {
					if !errors.Is(ctx.Err(), context.Canceled) {
						t.Errorf("session %d, step %d: %v", i, a.Steps+1, err)
					}
					cancel()
					return
				}
				replies.Add(1)
			}
		})
	}
	if s.fault != nil {
		redistest.Eventually(t, "the sessions to get going", func() bool { return replies.Load() >= sessions/4 || ctx.Err() != nil })
		s.fault()
		struck.Store(true)
	}
	if agents.Wait(); ctx.Err() != nil {
		t.FailNow()
	}
	return excused.Load()
}

func (f *fleet) step(ctx context.Context, a *rig.Agent, random *rand.Rand, excuse func(error) bool) (retries int64, err error) {
	for ; ; retries++ {
		err = a.Step(ctx, f.replica(random.IntN(2)).URL)
		if err == nil || errors.Is(err, rig.ErrWrongReply) || excuse == nil || !excuse(err) || retries == mostAttempts {
			return retries, err
		}
	}
}

// recover fails unless compaction comes back for every session, since a proxy
// that only passed requests through would also lose nothing.
func (f *fleet) recover(t *testing.T) {
	t.Helper()
	f.run(t, stage{steps: *span})
	behind := &fleet{cluster: f.cluster, agents: f.agents}
	for range mostSteps {
		var passing []*rig.Agent
		for _, a := range behind.agents {
			if !a.Compacted() {
				passing = append(passing, a)
			}
		}
		if behind.agents = passing; len(passing) == 0 {
			return
		}
		// A fold in the background needs time as well as steps.
		time.Sleep(100 * time.Millisecond)
		behind.run(t, stage{steps: 1})
	}
	t.Fatalf("%d sessions were never compacted again; one says %q", len(behind.agents), behind.agents[0].Action)
}

// outage takes the sessions through a failure of the store, in which no
// request may fail and every replica must stay ready.
func (f *fleet) outage(t *testing.T, begin, end func()) {
	t.Helper()
	before := f.outages()
	f.run(t, stage{steps: *span, fault: begin})
	for i := range f.replicas {
		if answer := rig.Fetch(t, f.client, f.replica(i).URL+"/readyz", ""); answer.StatusCode != http.StatusOK {
			t.Errorf("replica %d is not ready: %s", i, answer.Status)
		}
	}
	f.run(t, stage{steps: 1, fault: func() {
		end()
		redistest.Eventually(t, "a replica to report the end of the outage", func() bool { return f.outages() > before })
	}})
	f.recover(t)
}

// strike takes the sessions through a fault that may fail no request.
func (f *fleet) strike(t *testing.T, fault func()) {
	t.Helper()
	f.run(t, stage{steps: *span, fault: fault})
	f.recover(t)
}

// fleet gives the sessions for a fault: new ones, or in the short form those
// that have lived through the earlier faults. What the
// fault has cost is checked when its test ends.
func (c *cluster) fleet(t *testing.T) *fleet {
	if c.latest == nil || !testing.Short() {
		c.latest = c.newFleet(t)
	}
	before := c.upstream.Spent()
	t.Cleanup(func() { c.checkSpend(t, before) })
	return c.latest
}

package fold

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/stateproxy/stateproxy/session"
)

const (
	// sessionsToOpen is more than one, so that a session's own trouble stays its own.
	sessionsToOpen = 5
	// The time between trials is the time since the breaker opened, within these bounds.
	shortestTrial, longestTrial = 2 * time.Second, 10 * time.Minute
)

// breaker stops the calls that requests can do without, once they have been
// futile for several sessions with no success in between.
type breaker struct {
	Sessions []string `json:"sessions,omitempty"`
	// Opened is in Unix milliseconds, and 0 while it is closed.
	Opened int64 `json:"opened,omitzero"`
}

// breakerKey has the tenant in it, so that no caller can stop another's folds.
// Repairs have their own: a model may fail at them and still fold well.
func (f *folding) breakerKey() session.Key {
	in := f.job.Input
	return session.Key("breaker:" + session.Sum(in.History.Tenant, f.job.Book.Common.Route, in.Model, in.FoldModel, in.Skill.Name, in.Skill.Version, string(f.kind)).String())
}

// admitted reports whether the job may call the model. It asks the store once.
func (f *folding) admitted(ctx context.Context) bool {
	if f.job.Urgency == Needed || f.report.Calls > 0 || f.job.Input.Skill.Derived() {
		return true
	}
	b := recorded[breaker](f.runner.Tracker.Get(ctx, f.breakerKey())[0])
	return b.Opened == 0 || f.claimTrial(ctx, b)
}

// claimTrial takes a lease that is left to expire, and so times the trials of all replicas.
func (f *folding) claimTrial(ctx context.Context, b breaker) bool {
	interval := min(max(time.Since(time.UnixMilli(b.Opened)), shortestTrial), longestTrial)
	trials := session.Sum(string(f.breakerKey()), time.UnixMilli(b.Opened).UTC().String())
	return f.runner.Tracker.Lease(ctx, session.Key("trial:"+trials.String()), rand.Text(), interval)
}

// tellBreaker takes in the job's outcome. Two replicas may overwrite each
// other's count, which only makes the breaker open a little later.
func (f *folding) tellBreaker(ctx context.Context, err error) {
	if f.report.Calls == 0 || err != nil && !futile(err) {
		return
	}
	key := f.breakerKey()
	b := recorded[breaker](f.runner.Tracker.Get(ctx, key)[0])
	log := f.runner.Log.With("route", f.job.Book.Common.Route, "model", f.job.Input.Model, "calls", f.kind)
	switch {
	case err == nil && len(b.Sessions) > 0:
		if b.Opened != 0 {
			log.Info("the model writes valid patches again, so the proxy's own calls resume")
		}
		f.record(ctx, key, breaker{})
	case err != nil && b.Opened == 0 && !slices.Contains(b.Sessions, f.job.Rules.Session):
		b.Sessions = append(b.Sessions, f.job.Rules.Session)
		if len(b.Sessions) >= sessionsToOpen {
			b.Opened = time.Now().UnixMilli()
			f.claimTrial(ctx, b)
			log.Warn("the proxy's own calls failed for several sessions in a row; until a trial succeeds, it makes only those that a request needs", "error", err)
		}
		f.record(ctx, key, b)
	}
}

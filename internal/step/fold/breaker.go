package fold

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/stateproxy/stateproxy/internal/step/upstream"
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
	// Sessions are digests, as this record outlives their deletion.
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

// admitted reports whether the job may begin another piece, or another form.
func (f *folding) admitted(ctx context.Context) bool {
	if f.job.Urgency == Needed || f.onTrial || f.job.Input.Skill.Derived() {
		return true
	}
	b := recorded[breaker](f.runner.Tracker.Get(ctx, f.breakerKey())[0])
	f.onTrial = b.Opened != 0 && f.claimTrial(ctx, b)
	return b.Opened == 0 || f.onTrial
}

// claimTrial takes a lease that is left to expire, and so times the trials of all replicas.
func (f *folding) claimTrial(ctx context.Context, b breaker) bool {
	interval := min(max(time.Since(time.UnixMilli(b.Opened)), shortestTrial), longestTrial)
	trials := session.Sum(string(f.breakerKey()), time.UnixMilli(b.Opened).UTC().String())
	return f.runner.Tracker.Lease(ctx, session.Key("trial:"+trials.String()), rand.Text(), interval)
}

// after is the breaker once a job of that session has succeeded or been futile.
func (b breaker) after(f *folding, succeeded bool) breaker {
	id := session.Sum(f.job.Rules.Session).String()
	switch {
	case succeeded:
		return breaker{}
	// A request that continues no checkpoint has no budget to hold it back, so it counts each time.
	case b.Opened != 0 || f.job.Input.Extends && slices.Contains(b.Sessions, id):
		return b
	}
	b.Sessions = append(b.Sessions, id)
	if len(b.Sessions) >= sessionsToOpen {
		b.Opened = time.Now().UnixMilli()
	}
	return b
}

// tellBreaker takes in the job's outcome.
func (f *folding) tellBreaker(ctx context.Context, err error) {
	if f.report.Calls == 0 || err != nil && !futile(err) {
		return
	}
	var was, is breaker
	f.runner.Tracker.Update(ctx, f.breakerKey(), func(old *session.Checkpoint) []byte {
		was = recorded[breaker](old)
		is = was.after(f, err == nil)
		if len(is.Sessions) == len(was.Sessions) {
			return nil
		}
		return encoded(is)
	})
	details := []any{"route", f.job.Book.Common.Route, "model", f.job.Input.Model, "calls", f.kind}
	switch {
	case was.Opened == 0 && is.Opened != 0:
		f.claimTrial(ctx, is) // so that the first one waits too
		f.runner.Log.Warn("the proxy's own calls failed for several sessions in a row; until a trial succeeds, it makes only those that a request needs",
			append(details, "error", upstream.WithoutURL(err))...)
	case was.Opened != 0 && is.Opened == 0:
		f.runner.Log.Info("the model writes valid patches again, so the proxy's own calls resume", details...)
	}
}

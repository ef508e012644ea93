package fold

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/step/lineage"
	"github.com/stateproxy/stateproxy/internal/step/patch"
	"github.com/stateproxy/stateproxy/internal/step/plan"
	"github.com/stateproxy/stateproxy/internal/step/provider"
	"github.com/stateproxy/stateproxy/internal/step/upstream"
	"github.com/stateproxy/stateproxy/session"
)

// leastPiece is where halving a piece that did not fit gives up.
const leastPiece = 250

// folding is a job under way. One goroutine owns it.
type folding struct {
	job    Job
	runner *Runner
	state  lineage.State
	report plan.FoldReport
	// review is that of the piece under way, and nil in the repair of an inline patch.
	review *review
}

func (f *folding) shown() []byte { return f.state.Or(f.job.Input.Skill.Initial) }

func newFolding(runner *Runner, job Job) *folding {
	at := job.From.At
	return &folding{job: job, runner: runner, state: at.State, report: plan.FoldReport{Base: at.Digest(job.Input)}}
}

// runGuarded does for a fold what net/http does for a handler: one request's
// fault must not end the process.
func (f *folding) runGuarded(ctx context.Context) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			f.runner.Log.Error("a fold panicked", "panic", fault, "stack", string(debug.Stack()))
			err = errors.New("internal error")
		}
	}()
	return f.run(ctx)
}

// run absorbs all exchanges in one call that reads the cache. If that cannot be
// done, flat calls absorb as many as are needed.
func (f *folding) run(ctx context.Context) error {
	in := f.job.Input
	n, model := in.Request.Len(), f.job.Models.Get(in.Model)
	if in.Skill.Derived() {
		return f.once(ctx, n, func() error { return f.derive(ctx, n) })
	}
	if !f.job.cachedFormFits() || !model.AcceptsCachedForm() {
		return f.runFlat(ctx)
	}
	err := f.once(ctx, n, func() error { return f.ask(ctx, f.job.cachedForm(f.state), n) })
	wrongForm := errors.Is(err, errNoPatch) || upstream.RefusedFor(err, provider.Malformed, provider.BoundReasoning, provider.BadTemplate)
	if !wrongForm && !upstream.RefusedFor(err, provider.TooLong) {
		return err
	}
	err = f.runFlat(ctx)
	if err == nil && wrongForm {
		model.AvoidCachedForm()
	}
	return err
}

// runFlat works piece by piece, and stores each.
func (f *folding) runFlat(ctx context.Context) error {
	request, budget := f.job.Input.Request, f.job.pieceBudget(f.job.flatModel())
	for f.state.Watermark < f.job.AtLeast {
		parts, end := request.Piece(f.state.Watermark, f.job.AtLeast, budget)
		err := f.once(ctx, end, func() error { return f.askFlat(ctx, parts, end) })
		if upstream.RefusedFor(err, provider.TooLong) && budget > leastPiece {
			budget = min(budget, request.Tokens(f.state.Watermark, end)) / 2
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (f *folding) derive(ctx context.Context, through int) error {
	row := f.job.Book.Row(baseline.KindEdit, time.Now())
	f.state, row.Change = f.job.Rules.Apply(ctx, f.state, nil, through, patch.ByRuntime)
	f.job.Book.Add(row)
	if row.Change.Outcome != baseline.PatchApplied {
		return patch.ReducerError(row.Change)
	}
	return nil
}

// askFlat moves the watermark only with the last part of a piece.
func (f *folding) askFlat(ctx context.Context, parts [][]contract.Quote, end int) error {
	before := f.state
	for i, quotes := range parts {
		through := before.Watermark
		if i == len(parts)-1 {
			through = end
		}
		if err := f.ask(ctx, f.job.flatForm(f.state, f.job.flatModel(), quotes, end), through); err != nil {
			f.state = before
			return err
		}
	}
	return nil
}

// once moves Σ to through by work, unless another request or replica has done
// so or is doing so, and stores the result.
func (f *folding) once(ctx context.Context, through int, work func() error) error {
	store, history := f.runner.Tracker, f.job.Input.History
	key := history.FoldKey(through, f.job.Private)
	release, err := f.runner.lease(ctx, key)
	if err != nil {
		return err
	}
	defer release()
	if state, ok := history.StateIn(key, store.Get(ctx, key)[0]); ok {
		f.state = state
		return nil
	}
	f.review = &review{start: f.shown()}
	if err := work(); err != nil {
		return err
	}
	store.Replace(ctx, key, f.record(through, &f.state))
	if !store.Down() {
		f.state.Key, f.state.Written = key, time.Now().Unix()
	}
	return nil
}

func (f *folding) record(through int, state *lineage.State) session.Checkpoint {
	owner := f.job.Book.Common
	return f.job.Input.History.FoldRecord(owner.Session, owner.Arm, through, state, plan.Encode(f.report))
}

// storeFailure leaves a record with no Σ where the next request looks for the result.
func (f *folding) storeFailure(ctx context.Context) {
	n := f.job.Input.Request.Len()
	f.runner.Tracker.Put(ctx, session.Write{Key: f.job.Input.History.FoldKey(n, f.job.Private), Checkpoint: new(f.record(n, nil))})
}

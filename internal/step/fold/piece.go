package fold

import (
	"context"
	"errors"
	"time"

	"github.com/stateproxy/stateproxy/internal/step/lineage"
	"github.com/stateproxy/stateproxy/internal/step/plan"
	"github.com/stateproxy/stateproxy/session"
)

// once moves Σ to through by work, unless another request or replica has done
// so or is doing so, and stores the result.
func (f *folding) once(ctx context.Context, through int, work func(*lease) error) error {
	before := f.state
	err := f.underLease(ctx, through, work)
	if errors.Is(err, errLeaseLost) {
		f.state = before
		err = f.underLease(ctx, through, work) // this waits for the new holder, and takes its result
	}
	if err != nil {
		f.state = before
	}
	return err
}

func (f *folding) underLease(ctx context.Context, through int, work func(*lease) error) error {
	store, history := f.runner.Tracker, f.job.Input.History
	key := history.FoldKey(through, f.job.Private)
	held, err := f.runner.lease(ctx, key)
	if err != nil {
		return err
	}
	defer held.release()
	if state, ok := history.StateIn(key, store.Get(ctx, key)[0]); ok {
		f.state = state
		return nil
	}
	if !f.admitted(ctx) {
		return errWithheld
	}
	f.review = f.newReview()
	if err := work(held); err != nil {
		return err
	}
	if err := f.keep(ctx, held, key, f.foldRecord(through, &f.state, plan.Encode(f.report))); err != nil {
		return err
	}
	if !store.Down() {
		f.state.Key, f.state.Written = key, time.Now().Unix()
	}
	return nil
}

// keep stores finished work, unless the lease has passed to another replica.
// That one may have released it again, and requests may already rely on its Σ.
func (f *folding) keep(ctx context.Context, held *lease, key session.Key, record session.Checkpoint) error {
	store := f.runner.Tracker
	if !held.renew(ctx) {
		return errLeaseLost
	}
	if _, taken := f.job.Input.History.StateIn(held.key, store.Get(ctx, held.key)[0]); taken {
		return errLeaseLost
	}
	store.Replace(ctx, key, record)
	f.advanced, f.report.Wasted = true, 0
	return nil
}

func (f *folding) foldRecord(through int, state *lineage.State, progress []byte) session.Checkpoint {
	owner := f.job.Book.Common
	return f.job.Input.History.FoldRecord(owner.Session, owner.Arm, through, state, progress)
}

// bookmark says how far a piece of several parts has come. Its record holds the Σ so far.
type bookmark struct {
	// Base digests the Σ before the first part.
	Base string `json:"base"`
	// Budget is the size that the piece was divided by.
	Budget int `json:"budget"`
	Done   int `json:"done"`
}

// askFlat absorbs a piece part by part, from where an earlier try stopped. The
// watermark moves only with the last part.
func (f *folding) askFlat(ctx context.Context, held *lease, end, budget int) error {
	in, from := f.job.Input, f.state.Watermark
	key := in.History.Chain.Key("part", string(held.key))
	mark := bookmark{Base: session.Sum(string(f.shown())).String(), Budget: budget}
	if in.Request.Tokens(from, end) > budget {
		mark = f.resume(ctx, key, mark)
	}
	parts, _ := in.Request.Piece(from, end, mark.Budget)
	for mark.Done < len(parts)-1 {
		if err := f.ask(ctx, f.job.flatForm(f.state, f.job.flatModel(), parts[mark.Done], end), from); err != nil {
			return err
		}
		mark.Done++
		if err := f.keep(ctx, held, key, f.foldRecord(end, &f.state, encoded(mark))); err != nil {
			return err
		}
	}
	return f.ask(ctx, f.job.flatForm(f.state, f.job.flatModel(), parts[len(parts)-1], end), end)
}

// resume takes over an earlier try's Σ and bookmark, if its parts still fit.
func (f *folding) resume(ctx context.Context, key session.Key, fresh bookmark) bookmark {
	record := f.runner.Tracker.Get(ctx, key)[0]
	mark := recorded[bookmark](record)
	state, ok := f.job.Input.History.StateIn(key, record)
	// A budget drifts with the meter's scale, and has a fifth of the room to spare.
	fits := mark.Budget > 0 && mark.Budget <= fresh.Budget*11/10
	if !ok || !fits || mark.Base != fresh.Base || state.Watermark != f.state.Watermark {
		return fresh
	}
	f.state = lineage.State{JSON: state.JSON, Watermark: state.Watermark, Version: state.Version}
	return mark
}

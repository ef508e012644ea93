package proxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/go-json-experiment/json"
	"go.opentelemetry.io/otel/trace"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/session"
)

const (
	// A lease is renewed while its fold runs, so a killed replica holds up others only this long.
	leaseLife = 9 * time.Second
	leasePoll = 50 * time.Millisecond
	// maxBackOff is in exchanges.
	maxBackOff = 64
	// leastPiece is where halving a piece that did not fit gives up.
	leastPiece = 250
)

// foldResult is what a fold's record says besides Σ.
type foldResult struct {
	// Base digests the Σ that the fold began from.
	Base string `json:"base,omitzero"`
	// Cost is of all its calls, and Output the size of its longest answer.
	Cost   float64 `json:"cost,omitzero"`
	Output int     `json:"output,omitzero"`
}

// folding is one fold, working on its own copy of the request's view.
type folding struct {
	view
	// private is the session's id if no other session may share the result.
	private string
	// piece is the most tokens of history in one flat call.
	piece int
}

func (v *view) stateDigest() string { return session.Sum(string(v.stateJSON())).String() }

func (t *turn) newFolding() *folding {
	t.request.TotalTokens() // the copy must find the sizes ready, as it shares them
	f := &folding{view: t.view}
	f.spent, f.piece = foldResult{Base: t.stateDigest()}, t.pieceBudget(f.flatModel())
	if t.found.HasCrossed() {
		f.private = t.session
	}
	return f
}

func (f *folding) flatModel() string { return cmp.Or(f.route.FoldModel, f.modelName) }

// start runs the fold in the background. It goes on if the agent hangs up, so
// that a retry finds its work done. The channel gives its outcome.
func (f *folding) start(ctx context.Context, through, atLeast int) <-chan error {
	done := make(chan error, 1)
	ctx = trace.ContextWithSpanContext(f.proxy.life, trace.SpanContextFromContext(ctx))
	f.plain.retain()
	f.proxy.folds.run(func() {
		defer f.plain.release()
		from := f.state.Watermark
		err := f.runGuarded(ctx, through, atLeast)
		if err != nil {
			f.proxy.log.Warn("a fold failed; the history stays in the prompt", "session", f.session, "error", err)
			f.storeFailure(ctx, through)
		} else {
			f.proxy.log.Info(fmt.Sprintf("folded exchanges %d-%d into a state of %d bytes", from+1, f.state.Watermark, len(f.state.JSON)), "session", f.session)
		}
		done <- err
	})
	return done
}

// runGuarded does for a fold what net/http does for a handler: one request's
// fault must not end the process.
func (f *folding) runGuarded(ctx context.Context, through, atLeast int) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("internal error: %v", fault)
		}
	}()
	return f.run(ctx, through, atLeast)
}

// run absorbs the exchanges up to through in one call that reads the cache. If
// that cannot be done, flat calls absorb those up to atLeast, piece by piece.
func (f *folding) run(ctx context.Context, through, atLeast int) error {
	if f.skill.Derived() {
		return f.once(ctx, through, func() error { return f.derive(ctx, through) })
	}
	abandoned := false
	if f.cachedFormFits() {
		err := f.once(ctx, through, func() error { return f.ask(ctx, f.cachedForm(), through) })
		if abandoned = wrongForm(err); !abandoned && !tooLong(err) {
			return err
		}
	}
	for f.state.Watermark < atLeast {
		parts, end := f.request.Piece(f.state.Watermark, atLeast, f.piece)
		err := f.once(ctx, end, func() error { return f.askFlat(ctx, parts, end) })
		if tooLong(err) && f.piece > leastPiece {
			f.piece = min(f.piece, f.request.Tokens(f.state.Watermark, end)) / 2
		} else if err != nil {
			return err
		}
	}
	if abandoned {
		f.model.mu.Lock()
		f.model.flatUntil = time.Now().Add(formMemory)
		f.model.mu.Unlock()
	}
	return nil
}

func (f *folding) cachedFormFits() bool {
	f.model.mu.Lock()
	works := time.Now().After(f.model.flatUntil)
	f.model.mu.Unlock()
	const closing = 400
	// Without recall, what a shortened result leaves out would be lost for good.
	showsAll := len(f.plan.hidden.Shortened) == 0 || f.plan.recall
	return works && showsAll && f.flatModel() == f.modelName && !f.request.EndsWithAssistant() && f.sentTokens()+closing <= f.limits.Hard
}

// llama.cpp reports a chat template's objection to the order of roles as a 500.
var templateError = regexp.MustCompile(`(?i)alternate|jinja|template`)

// wrongForm reports whether the provider or the model objects to the shape of a fold call.
func wrongForm(err error) bool {
	if refused, ok := errors.AsType[*refusal](err); ok {
		badTemplate := refused.response.StatusCode == http.StatusInternalServerError && templateError.Match(refused.body)
		return !tooLong(err) && (refused.malformed() || badTemplate)
	}
	return errors.Is(err, errNoPatch)
}

func (f *folding) derive(ctx context.Context, through int) error {
	row := f.newRow(baseline.KindEdit, time.Now())
	row.Change = f.apply(ctx, nil, through, carrierRuntime)
	if f.proxy.books.add(row); row.Change.Outcome != baseline.PatchApplied {
		return errors.New("the skill's reducers gave an invalid state")
	}
	return nil
}

func (f *folding) ask(ctx context.Context, form foldForm, through int) error {
	patch, change, err := f.askForPatch(ctx, form, baseline.KindFold, through)
	if err == nil && change.Outcome == baseline.PatchRejected {
		_, err = f.repair(ctx, form, patch, change, through)
	}
	return err
}

// askFlat moves the watermark only with the last part of a piece.
func (f *folding) askFlat(ctx context.Context, parts [][]contract.Quote, end int) error {
	before := f.state
	for i, quotes := range parts {
		through := before.Watermark
		if i == len(parts)-1 {
			through = end
		}
		if err := f.ask(ctx, f.flatForm(f.flatModel(), quotes, end, ""), through); err != nil {
			f.state = before
			return err
		}
	}
	return nil
}

// once moves Σ to through by work, unless another request or replica has done
// so or is doing so, and stores the result.
func (f *folding) once(ctx context.Context, through int, work func() error) error {
	store, key := f.proxy.tracker, f.history.FoldKey(through, f.private)
	release, err := f.proxy.lease(ctx, key)
	if err != nil {
		return err
	}
	defer release()
	if state, ok := f.history.StateIn(key, store.Get(ctx, key)[0]); ok {
		f.state = state
		return nil
	}
	if err := work(); err != nil {
		return err
	}
	record := f.record(through)
	f.history.Hold(&record, f.state)
	store.Replace(ctx, key, record)
	if !store.Down() {
		f.state.Key, f.state.Written = key, time.Now().Unix()
	}
	return nil
}

func (f *folding) record(through int) session.Checkpoint {
	result, _ := json.Marshal(f.spent) // finite numbers and ASCII
	return session.Checkpoint{
		Session: f.session, Arm: f.arm, Progress: result,
		Lineage: session.Lineage{Environment: f.history.Chain.Environment(f.history.Pinned + through)},
	}
}

// storeFailure leaves a record with no Σ where the next request looks for the result.
func (f *folding) storeFailure(ctx context.Context, through int) {
	f.proxy.tracker.Put(ctx, session.Write{Key: f.history.FoldKey(through, f.private), Checkpoint: new(f.record(through))})
}

// lease waits for key, and keeps it until release is called.
func (p *Proxy) lease(ctx context.Context, key session.Key) (release func(), err error) {
	holder := rand.Text()
	for !p.tracker.Lease(ctx, key, holder, leaseLife) {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(leasePoll):
		}
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stop:
				p.tracker.Release(ctx, key, holder)
				return
			case <-time.After(leaseLife / 3):
				p.tracker.Lease(ctx, key, holder, leaseLife)
			}
		}
	}()
	return func() { close(stop); <-stopped }, nil
}

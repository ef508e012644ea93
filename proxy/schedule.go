package proxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/session"
)

// This file is the turn's side of folding: when to start one, and what to do
// with its result.

func (t *turn) standing(prices baseline.Prices) compactor.Standing {
	return compactor.Standing{Prices: t.Meter.Effective(prices), Limits: t.limits, Cut: t.plan.edit.Cut, Notes: t.plan.notes}
}

// ownWork keeps the agent's stream alive until the returned function is called.
func (t *turn) ownWork() (done func()) {
	if t.request.Stream {
		t.client.keepAlive()
	}
	t.client.work(true)
	return func() { t.client.work(false) }
}

// foldNow folds before the request is sent, at least through the given exchange.
func (t *turn) foldNow(ctx context.Context, atLeast int) error {
	defer t.ownWork()()
	quote := t.Account.Quote(&t.request.Conversation, t.standing(t.prices(t.modelName)))
	f := t.newFolding()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-f.start(ctx, t.request.Len(), atLeast):
		// Even a catch-up that failed may have absorbed its first pieces.
		t.state, t.pending = f.state, ""
		if err != nil {
			t.backOff()
			return err
		}
		t.Account.Pay(quote)
		t.folded(f.spent)
		return nil
	}
}

// awaitFold waits for the fold that is under way. Its lease is free once it has
// ended, or once its replica has died.
func (t *turn) awaitFold(ctx context.Context) {
	defer t.ownWork()()
	if release, err := t.proxy.lease(ctx, t.pending); err == nil {
		release()
		t.adoptFold(t.proxy.tracker.Get(ctx, t.pending)[0])
	}
}

// pendingResult is the record of the fold under way, or nil while it runs. A
// fold that has neither a record nor a lease was lost with its replica or its
// store, and gets an empty record, as one that failed does.
func (t *turn) pendingResult(ctx context.Context) *session.Checkpoint {
	const timeToLease = 2 * time.Second
	if t.pending == "" || t.found.Fold != nil || time.Since(time.Unix(t.FoldBegan, 0)) < timeToLease {
		return t.found.Fold
	}
	holder := rand.Text()
	if !t.proxy.tracker.Lease(ctx, t.pending, holder, leaseLife) {
		return nil
	}
	defer t.proxy.tracker.Release(ctx, t.pending, holder)
	return cmp.Or(t.proxy.tracker.Get(ctx, t.pending)[0], &session.Checkpoint{})
}

// adoptFold takes the result of the fold under way. record is nil if there is none yet.
func (t *turn) adoptFold(record *session.Checkpoint) {
	if record == nil {
		return
	}
	var result foldResult
	_ = json.Unmarshal(record.Progress, &result) // an unreadable result has no base, and is not used
	state, ok := t.history.StateIn(t.pending, record)
	switch {
	case !ok:
		t.Account.Refund(t.FoldCost, result.Cost)
		t.backOff()
	// An operator may have edited Σ since the fold began.
	case state.Watermark > t.state.Watermark && result.Base == t.stateDigest():
		t.state = state
		t.folded(result)
	default:
		t.Account.Refund(t.FoldCost, result.Cost)
	}
	t.pending, t.FoldBegan, t.FoldCost = "", 0, 0
}

func (t *turn) folded(result foldResult) {
	t.Failures, t.RetryAt = 0, 0
	// Another model's cost is in its own tokens, which the account cannot weigh.
	if t.route.FoldModel == "" {
		t.Account.Settle(result.Cost / t.Meter.Scale())
	}
	if result.Output > 0 {
		t.Account.FoldOutput = result.Output
	}
}

func (t *turn) backOff() {
	t.Failures = min(t.Failures+1, 16)
	t.RetryAt = t.request.Len() + min(2<<t.Failures, maxBackOff)
}

// schedule books this request's rent, and returns the fold to start if one is
// due. ending says that the reply looks like the end of the task, after which
// a fold would be wasted; if the task goes on, it is due one request later.
func (t *turn) schedule(prices baseline.Prices, ending bool) *folding {
	if t.mode != ModeAuto || !t.found.Extends || t.restraint() != "" || t.limits.NoRoom {
		return nil
	}
	conversation, standing := &t.request.Conversation, t.standing(prices)
	t.Account.Charge(conversation, standing)
	if t.pending != "" || ending || t.request.Len() < t.RetryAt || t.state.Watermark >= t.request.Len() {
		return nil
	}
	quote := t.Account.Quote(conversation, standing)
	if !t.Account.Due(quote, standing) {
		return nil
	}
	t.Account.Pay(quote)
	f := t.newFolding()
	t.pending, t.FoldCost = t.history.FoldKey(t.request.Len(), f.private), quote.Cost
	t.FoldBegan = time.Now().Unix()
	return f
}

// explain refines reasonShort, which stands for any request that has nothing cut yet.
func (t *turn) explain() (why reason, words string) {
	n, why := t.request.Len(), t.plan.passed
	if why != reasonShort || t.mode == ModeStep {
		return why, why.words()
	}
	switch droppable := t.request.Tokens(0, t.request.CutPoint(n, n, t.limits)); {
	case t.pending != "":
		why = reasonFoldRunning
	case n < t.RetryAt:
		why = reasonFoldFailed
	case droppable < t.limits.FoldAfter:
		return why, fmt.Sprintf("%s: %d of the %d droppable tokens that a first fold needs", why.words(), droppable, t.limits.FoldAfter)
	case !t.found.Extends:
		why = reasonNewHistory
	default:
		why = reasonNotWorthIt
	}
	return why, why.words()
}

// shadow follows what auto would have done with a session in mode off.
type shadow struct {
	Cut     int               `json:"cut,omitzero"`
	Notes   int               `json:"notes,omitzero"`
	Account compactor.Account `json:"account,omitzero"`
}

// project returns what auto would have paid for a step that cost paid, with
// folds and states of the assumed sizes.
func (t *turn) project(prices baseline.Prices, paid baseline.Cost, cachingUnknown, ending bool) baseline.Cost {
	s, conversation, scale := &t.Shadow, &t.request.Conversation, t.Meter.Scale()
	if !t.found.Extends || s.Cut > t.request.Len() {
		*s = shadow{}
		return paid
	}
	standing := compactor.Standing{Prices: t.Meter.Effective(prices), Limits: t.limits, Cut: s.Cut, Notes: s.Notes}
	spared := float64(conversation.Tokens(0, s.Cut) - s.Notes)
	cached, uncached := -standing.Prices.Read*spared, -spared
	s.Account.Charge(conversation, standing)
	if quote := s.Account.Quote(conversation, standing); !ending && s.Account.Due(quote, standing) {
		s.Account.Pay(quote)
		standing.Prices.Read, standing.Prices.Write = 1, 1
		cached, uncached = cached+quote.Cost, uncached+s.Account.Quote(conversation, standing).Cost
		s.Cut, s.Notes = quote.Cut, quote.Notes
	}
	if !cachingUnknown {
		uncached = cached
	}
	return baseline.Cost{Units: paid.Units + scale*cached, UnitsNoCache: paid.UnitsNoCache + scale*uncached}
}

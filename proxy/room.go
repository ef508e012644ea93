package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/step/provider"
)

const (
	standingTokens = 2000
	pinnedTokens   = 8000
	indexActions   = 12

	// A prompt below probeFrom fits any model, so the endpoint is not asked.
	probeFrom    = 2500
	probeTimeout = 2 * time.Second
	probeLife    = 5 * time.Minute
)

// baseLimits are the budgets for a window of any size.
func (t *turn) baseLimits() compactor.Limits {
	observation := cmp.Or(t.route.MaxObservation, compactor.Unlimited)
	return t.Guard.Widen(compactor.Limits{
		Keep: t.keep(), KeepTokens: compactor.Unlimited, FoldAfter: t.route.FoldAfter, StateBytes: t.skill.MaxBytes,
		Standing: standingTokens, Pinned: pinnedTokens, Recall: t.route.RecallTokens, Index: indexActions,
		Observation: observation, Shortened: observation, Soft: compactor.Unlimited, Hard: compactor.Unlimited,
	})
}

// fitWindow shrinks the limits to the model's window, if that is known.
func (t *turn) fitWindow(ctx context.Context) {
	now := compactor.Window{Size: t.windowSize(ctx), Output: t.request.MaxOutput, Scale: max(t.Meter.Scale(), t.leastScale)}
	if t.window = now; now.Size == 0 {
		return
	}
	procedure := t.request.ProcedureTokens()
	current := t.limits.Within(now, procedure)
	// Budgets show in the prompt, so they do not follow every drift of the
	// scale or of the agent's output limit: that would break the cache.
	budgets := current
	if t.Budgeted.Size == now.Size && t.Budgeted.Scale > 0 {
		budgets = t.limits.Within(t.Budgeted, procedure)
	}
	if drift := max(budgets.Hard-current.Hard, current.Hard-budgets.Hard); t.Budgeted.Size != now.Size || drift*6 > current.Hard-procedure {
		budgets, t.Budgeted = current, now
	}
	budgets.Soft, budgets.Hard, budgets.NoRoom = current.Soft, current.Hard, current.NoRoom
	if t.limits = budgets; current.NoRoom && t.model.warnDue("no room") {
		t.proxy.log.Warn(reasonNoRoom.words()+"; give the model a larger context, or the agent fewer tools",
			"model", t.modelName, "procedure_tokens", procedure, "window", now.Size)
	}
}

func (t *turn) windowSize(ctx context.Context) int {
	size := t.route.ContextWindow
	if size == 0 && t.request.TokensAtMost() > probeFrom && !provider.Hosted(t.route.upstream.Hostname()) {
		size = t.discoverWindow(ctx)
	}
	if t.Window > 0 && t.WindowOf == t.modelName {
		size = min(cmp.Or(size, t.Window), t.Window)
	}
	if t.windowCertain = size > 0; t.windowCertain {
		return size
	}
	size = provider.ByModel(t.modelName)
	if size == 0 && t.request.TokensAtMost() > probeFrom && t.request.TotalTokens() > probeFrom && t.model.warnDue("unknown window") {
		t.proxy.log.Warn("this model's context window is not known; set --context-window, as some servers silently drop what does not fit", "model", t.modelName)
	}
	return size
}

func (t *turn) discoverWindow(ctx context.Context) int {
	m := t.model
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Now().Before(m.windowUntil) || t.request.TotalTokens() <= probeFrom {
		return m.window
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	unsure := false
	size, soon := provider.Discover(func(path string) []byte {
		request := t.proxy.newRequest(ctx, t.caller, http.MethodGet, path, callProbe)
		delete(request.Header, "Content-Encoding")
		response, err := t.proxy.roundTrip(request) //nolint:bodyclose // readReply closes it
		if err != nil {
			// One caller's bad key says nothing about the endpoint.
			refused, ok := errors.AsType[*refusal](err)
			unsure = unsure || !ok || refused.response.StatusCode == http.StatusUnauthorized
			return nil
		}
		body, _ := readReply(response)
		return body
	}, t.modelName)
	switch {
	case size > 0:
		m.window, m.windowUntil = size, time.Now().Add(probeLife)
	case unsure:
		m.windowUntil = time.Now().Add(probeLife / 10)
	case !soon:
		m.windowUntil = time.Now().Add(probeLife)
	}
	return m.window
}

// crowded reports whether the planned prompt has to shrink before it is sent.
func (t *turn) crowded() bool {
	if t.limits.Soft >= compactor.Unlimited {
		return false
	}
	// An agent that rewrites its history would lose each fold at its next request.
	if !t.found.Extends && !t.overflowed {
		return t.sentTokens() > t.limits.Hard
	}
	return t.sentTokens() > t.limits.Soft
}

// makeRoom shrinks a prompt that is near the window: by a fold that is under
// way, by cutting what Σ already covers, by a new fold, and last by shortening results.
func (t *turn) makeRoom(ctx context.Context) error {
	step := t.mode == ModeStep && t.restraint() == ""
	if t.crowded() && t.pending != "" {
		t.awaitFold(ctx)
		t.layOut(step)
	}
	if t.crowded() && t.request.CutPoint(t.request.Len(), t.state.Watermark, t.limits) > t.Cut {
		t.CutFor = ""
		t.layOut(step)
	}
	if !t.crowded() {
		return nil
	}
	var err error
	if through := t.request.CutPoint(t.request.Len(), t.request.Len(), t.limits); through > t.state.Watermark && t.mustFold(through) {
		if !t.found.Extends && t.model.warnDue("cold fold") {
			t.proxy.log.Warn("folding before the request can be sent: its history does not fit the window, and does not extend a known request. "+
				"If the agent rewrites its history, every request needs such a fold", "session", t.session)
		}
		err = t.foldNow(ctx, through)
		t.layOut(step)
	}
	switch {
	case t.sentTokens() <= t.limits.Hard:
		return nil
	// Hard reserves room for a reply that the agent did not ask for, so the prompt may still work.
	case err != nil && t.windowCertain && (t.overflowed || !t.window.Holds(t.sentTokens())):
		return cannotFit(err)
	case err == nil:
		t.squeezeResults(step)
	}
	return nil
}

// mustFold spares a fold that would gain little, or is backing off, while the prompt still fits.
func (t *turn) mustFold(through int) bool {
	gains := t.request.Tokens(t.Cut, through) >= (t.limits.Soft-t.request.ProcedureTokens())/6
	return t.sentTokens() > t.limits.Hard || t.overflowed || gains && t.request.Len() >= t.RetryAt
}

// squeezeResults handles parallel results that each fit the window, but not together.
func (t *turn) squeezeResults(step bool) {
	const least = 100
	for limit := t.limits.Hard - t.request.ProcedureTokens(); t.sentTokens() > t.limits.Hard && limit > least; {
		limit /= 2
		t.limits.Observation, t.limits.Shortened = min(t.limits.Observation, limit), min(t.limits.Shortened, limit)
		t.layOut(step)
	}
}

// cannotFit explains a failed fold to an agent whose request needed it. A
// refusal that the agent would have met itself, such as a rate limit, is passed on.
func cannotFit(err error) error {
	if refused, ok := errors.AsType[*refusal](err); ok && !refused.malformed() {
		return refused
	}
	return &problem{http.StatusServiceUnavailable, "fold_failed",
		"The history does not fit the model's window, and folding it failed: " + err.Error() + ". Nothing was lost; try again."}
}

// learnWindow takes in a context-length error for a prompt that we thought would fit.
func (t *turn) learnWindow(stated int) {
	sent := float64(t.sentTokens())
	t.overflowed, t.Budgeted, t.WindowOf = true, compactor.Window{}, t.modelName
	if t.Window = stated; stated == 0 {
		t.Window = int(sent * t.Meter.Scale())
		return
	}
	// If the stated window should have held the prompt, our count is too low.
	if hard := t.baseLimits().Within(compactor.Window{Size: stated, Output: t.request.MaxOutput, Scale: 1}, 0).Hard; float64(hard) > sent {
		t.leastScale = 1.05 * float64(hard) / sent
	}
}

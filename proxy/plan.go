package proxy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/session"
	"github.com/stateproxy/stateproxy/tokenize"
)

// plan is what the upstream is sent.
type plan struct {
	edit wire.Edit
	// passed is why the history is sent whole, and is empty if it is not.
	passed reason
	// inline and recall say what the model is invited to write.
	inline, recall bool
	hidden         compactor.Hidden
	frame          string
	// notes is the size of the notes, and added that of all that was added
	// less all that was left out.
	notes, added int
	// steady is the start of the notes that outlasts a change of Σ, and detour the size of edit.Extra.
	steady, detour int
}

// sentTokens is the size of the planned prompt.
func (v *view) sentTokens() int { return v.request.TotalTokens() + v.plan.added }

// pileUp is how many exchanges beyond those kept may lack a patch before a fold takes over.
const pileUp = 3

// prepare decides what to send, folding first where that cannot wait.
func (t *turn) prepare(ctx context.Context) error {
	t.limits = t.baseLimits()
	switch {
	case t.mode == ModeOff && t.arm != "":
		t.passThrough(reasonArmOff)
		return nil
	case t.mode == ModeOff:
		t.passThrough(reasonModeOff)
		return nil
	case t.serverHoldsHistory():
		t.plan = plan{passed: reasonServerHistory}
		return nil
	}
	t.fitWindow(ctx)
	restraint := t.restraint()
	if restraint != "" && t.originalFits() || t.limits.NoRoom && t.Cut == 0 && !t.overflowed {
		t.passThrough(cmp.Or(restraint, reasonNoRoom))
		return nil
	}
	if t.mode == ModeStep && restraint == "" {
		t.planStep(ctx)
	} else {
		t.layOut(false)
	}
	return t.makeRoom(ctx)
}

// restraint is why this session is compacted only if it does not fit.
func (t *turn) restraint() reason {
	switch {
	case t.proxy.tracker.Paused(t.route.name):
		return reasonPaused
	case t.NoCut:
		return reasonRefused
	}
	return ""
}

func (t *turn) originalFits() bool {
	return !t.overflowed && (t.request.TokensAtMost() <= t.limits.Hard || t.request.TotalTokens() <= t.limits.Hard)
}

// passThrough plans the agent's own request. Only a session that was rewritten
// earlier can have reasoning to remove.
func (t *turn) passThrough(why reason) {
	t.plan = plan{passed: why}
	t.plan.edit.Unsign = t.invalidReasoning()
}

func (t *turn) planStep(ctx context.Context) {
	n := t.request.Len()
	if t.skill.Derived() && n > t.state.Watermark {
		// A reducer that fails leaves the watermark, and so the history, where it is.
		t.change = t.apply(ctx, nil, n, carrierRuntime)
	}
	t.layOut(true)
	allowed := max(t.limits.Keep, 1)
	if t.plan.inline {
		allowed += pileUp
	}
	if n-t.state.Watermark <= allowed || n < t.RetryAt || t.skill.Derived() {
		return
	}
	if t.found.Extends || !t.coldAgain(ctx) {
		_ = t.foldNow(ctx, n) // on failure the history stays
		t.layOut(true)
	} else if t.layOut(false); t.plan.passed != "" {
		t.plan.passed = reasonNewHistory
	}
}

// coldAgain notes that this history extends no known request, and reports whether
// that was also so one exchange earlier. Such an agent rewrites its history, and
// would lose each fold at its next request.
func (t *turn) coldAgain(ctx context.Context) bool {
	mark := func(back int) session.Key {
		turn := t.request.Turn(t.history.Chain.Len() - back)
		return t.history.Chain.Key("cold", turn.Reply.String(), turn.Results.String(), turn.CallID)
	}
	earlier := t.proxy.tracker.Get(ctx, mark(1))[0]
	t.proxy.tracker.Put(ctx, session.Write{Key: mark(0), Checkpoint: &session.Checkpoint{Session: t.session}})
	return earlier != nil
}

// layOut plans the prompt for the current Σ.
func (t *turn) layOut(step bool) {
	n := t.request.Len()
	switch cut := t.request.CutPoint(n, t.state.Watermark, t.limits); {
	case step:
		t.Cut = cut
	case t.CutFor != t.state.Version:
		t.Cut = max(t.Cut, cut)
	}
	t.CutFor = t.state.Version
	t.plan = plan{hidden: compactor.Hidden{Cut: t.Cut}, edit: wire.Edit{Cut: t.Cut}}
	canRecall := t.skill.Recall && !t.route.NoRecall && !t.request.NoMarkers
	t.shortenResults(canRecall)
	// Without recall, a patch would absorb a shortened result that the model can
	// never read whole. A flat fold shows all of it.
	step = step && (canRecall || !slices.ContainsFunc(t.plan.hidden.Shortened, func(i int) bool { return i >= t.request.End(t.state.Watermark) }))

	// A skill that was asked for has instructions that cannot wait for the first fold.
	if t.Cut > 0 || step && t.offerInline() || t.skill.Name != "general" {
		t.addNotes(step && t.offerInline(), canRecall)
	} else if len(t.plan.hidden.Shortened) == 0 {
		t.passThrough(reasonShort)
		return
	}
	t.plan.recall = canRecall && (t.plan.hidden.Cut > 0 || len(t.plan.hidden.Shortened) > 0)
	t.plan.edit.Unsign = t.invalidReasoning()
}

func (t *turn) shortenResults(canRecall bool) {
	if t.limits.Observation >= compactor.Unlimited {
		return
	}
	for _, i := range t.request.Oversized(t.Cut, t.limits.Observation) {
		m := t.request.Messages[i]
		text := compactor.Shorten(t.request.Read(m).Text, t.request.Size(m), t.limits.Shortened, canRecall)
		if t.plan.edit.Shortened == nil {
			t.plan.edit.Shortened = map[int]string{}
		}
		t.plan.edit.Shortened[i] = text
		t.plan.hidden.Shortened = append(t.plan.hidden.Shortened, i)
		t.plan.added += tokenize.Count(text) - t.request.Size(m)
	}
}

// offerInline reports whether this reply can carry a patch, and sets up the tools if so.
func (t *turn) offerInline() bool {
	r := &t.request
	if t.plan.inline {
		return true
	}
	if t.NoInline || r.NoInline || r.NoMarkers || r.EndsWithAssistant() || r.Pinned() < t.route.Pin || t.skill.Derived() {
		return false
	}
	tools, parameter, ok := r.PatchTools()
	if !ok {
		return false
	}
	t.plan.inline, t.plan.edit.Tools, t.plan.edit.Parameter, t.plan.edit.Restore = true, tools, parameter, t.Patches
	// The parameter's declaration, like most JSON schemas, has about four bytes to a token.
	t.plan.added += max(0, len(tools)-len(r.Field("tools"))) / 4
	return true
}

func (t *turn) addNotes(inline, canRecall bool) {
	n := t.request.Len()
	notes := contract.Notes{State: t.stateJSON(), MaxBytes: t.limits.StateBytes, Watermark: t.state.Watermark, Cut: t.Cut}
	if inline {
		notes.Inline = &contract.Inline{Parameter: t.plan.edit.Parameter, Uncovered: n - t.state.Watermark}
		// The last action can go only if the patch that came with it was applied.
		if _, patched := t.Patches[n]; t.limits.Keep == 0 && patched && t.state.Watermark == n-1 && t.plan.edit.Shortened == nil {
			if text, ok := t.request.LatestObservation(); ok {
				notes.Observation, t.plan.edit.Cut, t.plan.hidden.Cut = &text, n, n
			}
		}
		for exchange, patches := range t.Patches {
			if exchange > t.plan.edit.Cut {
				t.plan.added += patchTokens(patches)
			}
		}
	}
	notes.Recall = canRecall && t.plan.hidden.Cut > 0
	rendered := t.render(notes)
	t.plan.edit.Notes, t.plan.notes, t.plan.frame = rendered.text, rendered.tokens, rendered.digest
	t.plan.steady = rendered.steady
	t.plan.added += rendered.tokens - t.request.Tokens(0, t.plan.edit.Cut)
}

// patchTokens is what patches add to a reply, with the marker or argument around each.
func patchTokens(patches wire.Patches) (tokens int) {
	const framing = 6
	for _, patch := range append([]string{patches.Text}, patches.Calls...) {
		if patch != "" {
			tokens += framing + tokenize.Count(patch)
		}
	}
	return tokens
}

type renderedNotes struct {
	text, digest string
	tokens       int
	steady       int
}

// render fills in what the notes carry over from the cut exchanges. Between two
// folds that is the same for every request, so it is kept.
func (t *turn) render(notes contract.Notes) renderedNotes {
	var key session.Hash
	if notes.Inline == nil {
		budgets := t.limits
		budgets.Soft, budgets.Hard = 0, 0
		key = session.Sum(string(t.history.FoldKey(t.Cut, "")), string(notes.State),
			strconv.Itoa(notes.Watermark), strconv.FormatBool(notes.Recall), fmt.Sprint(budgets))
		if rendered, ok := t.proxy.notes.Get(key); ok {
			return rendered
		}
	}
	notes.Instructions = t.skill.Instructions(notes.State)
	notes.Standing = t.request.Instructions(t.Cut, t.limits)
	notes.Pinned = t.request.Pins(t.Cut, notes.State, t.route.PinTools, t.limits)
	if t.skill.Index {
		notes.Index = t.request.Index(t.Cut, t.limits)
	}
	text := notes.Text()
	rendered := renderedNotes{text: text, digest: session.Sum(text).String()[:16], tokens: tokenize.Count(text)}
	if notes.Observation == nil {
		rendered.steady = rendered.tokens - tokenize.Count(string(notes.State)+strings.Join(notes.Index, "\n"))
	}
	if notes.Inline == nil && len(text) < 64<<10 {
		t.proxy.notes.Add(key, rendered)
	}
	return rendered
}

// invalidReasoning lists the kept exchanges whose signed reasoning was written
// after another prompt than the planned one. Sending it would be a 400.
func (t *turn) invalidReasoning() (exchanges []int) {
	if !t.request.BindsReasoning && !t.Binds {
		return nil
	}
	pinned := t.request.Pinned()
	for n := 1 - pinned; n <= t.request.Len(); n++ {
		invalid := t.plan.frame != t.Frame || n+pinned < t.FrameFrom || slices.Contains(t.Unbound, n+pinned)
		if invalid && (n <= 0 || n > t.plan.edit.Cut) && slices.ContainsFunc(t.request.Exchange(n), func(m compactor.Message) bool { return m.Signed }) {
			exchanges = append(exchanges, n+pinned)
		}
	}
	return exchanges
}

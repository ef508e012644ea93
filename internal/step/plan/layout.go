package plan

import (
	"slices"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/tokenize"
)

// cutPoint moves at every request in step, and otherwise only when Σ changes.
func (d drafter) cutPoint(inStep bool) int {
	remembered := d.at.Progress
	cut := d.in.Request.CutPoint(d.in.Request.Len(), d.at.State.Watermark, d.limits)
	switch {
	case inStep:
		return cut
	case remembered.CutFor != d.at.State.Version:
		return max(remembered.Cut, cut)
	}
	return remembered.Cut
}

// passThrough plans the agent's own request. Only a session that was rewritten
// earlier can have reasoning to remove.
func (d drafter) passThrough(why Reason) Plan {
	plan := Plan{request: d.in.Request, Limits: d.limits, Passed: why}
	plan.Edit.Unsign = d.invalidReasoning(plan)
	return plan
}

// layOut plans the prompt for one cut. wantPatch asks for a patch in the reply, if it can carry one.
func (d drafter) layOut(cut int, wantPatch bool) Plan {
	r := d.in.Request
	plan := Plan{request: r, Limits: d.limits, cut: cut, Hidden: compactor.Hidden{Cut: cut}, Edit: wire.Edit{Cut: cut}}
	plan = d.shortenResults(plan)
	// Without recall, a patch would absorb a shortened result that the model can
	// never read whole. A flat fold shows all of it.
	uncovered := func(message int) bool { return message >= r.End(d.at.State.Watermark) }
	if wantPatch && (d.in.CanRecall() || !slices.ContainsFunc(plan.Hidden.Shortened, uncovered)) {
		plan = d.offerInline(plan)
	}
	// A skill that was asked for has instructions that cannot wait for the first fold.
	if cut > 0 || plan.Inline || d.in.Skill.Name != "general" && d.in.View == "" {
		plan = d.sizeLasting(d.addNotes(plan))
	}
	if plan = d.shrinkResults(plan); !plan.Edit.Changes() {
		return d.passThrough(ReasonShort)
	}
	plan.Recall = d.in.CanRecall() && (plan.Hidden.Cut > 0 || len(plan.Hidden.Shortened) > 0)
	plan.Edit.Unsign = d.invalidReasoning(plan)
	return plan
}

// CanRecall reports whether text is on offer for recall once it is cut.
func (in *Input) CanRecall() bool {
	return in.Skill.Recall && !in.NoRecall && !in.Request.NoMarkers && in.View == ""
}

// UserObserves reports whether, up to the given exchange, user messages are the
// results of the agent's actions, as they are where it has no tools.
func (in *Input) UserObserves(through int) bool {
	for n := 1; n <= through && !in.Request.HasTools; n++ {
		if in.Request.CallsTools(n) {
			return false
		}
	}
	return !in.Request.HasTools
}

func (d drafter) shortenResults(plan Plan) Plan {
	r := d.in.Request
	if d.limits.Observation >= compactor.Unlimited {
		return plan
	}
	for _, i := range r.Oversized(plan.cut, d.limits.Observation) {
		parts := r.Read(r.Messages[i]).Parts()
		// Beside results, a message's own text is the user's, and stays.
		texts := make([]string, max(1, len(parts)-1))
		for n := range texts {
			size := r.Size(r.Messages[i])
			if len(parts) > 1 {
				size = parts[n].Tokens()
			}
			// Text inside an item of another kind cannot be replaced.
			if len(parts[n].Opaque) > 0 {
				size = tokenize.Count(parts[n].Text)
			}
			if size > d.limits.Observation {
				texts[n] = compactor.Shorten(parts[n].Text, size, d.limits.Shortened, d.in.CanRecall())
				plan.added += tokenize.Count(texts[n]) - size
			}
		}
		if slices.Max(texts) == "" {
			continue
		}
		if plan.Edit.Shortened == nil {
			plan.Edit.Shortened = map[int][]string{}
		}
		plan.Edit.Shortened[i] = texts
		plan.Hidden.Shortened = append(plan.Hidden.Shortened, i)
	}
	return plan
}

// offerInline sets up the tools to carry a patch, if this reply can.
func (d drafter) offerInline(plan Plan) Plan {
	r := d.in.Request
	if d.at.Progress.NoInline || r.NoInline || r.NoMarkers || r.EndsWithAssistant() || r.Pinned() < d.in.Pin || d.in.Skill.Derived() {
		return plan
	}
	tools, parameter, ok := r.PatchTools()
	if !ok {
		return plan
	}
	plan.Inline = true
	plan.Edit.Tools, plan.Edit.Parameter, plan.Edit.Restore = tools, parameter, d.at.Progress.Patches
	// The parameter's declaration, like most JSON schemas, has about four bytes to a token.
	plan.added += max(0, len(tools)-len(r.Field("tools"))) / 4
	return plan
}

// invalidReasoning lists the kept exchanges whose signed reasoning was written
// after another prompt than the planned one. Sending it would be a 400.
func (d drafter) invalidReasoning(plan Plan) (exchanges []int) {
	r, p := d.in.Request, d.at.Progress
	if !d.in.BindsReasoning && !p.Binds {
		return nil
	}
	signed := func(m compactor.Message) bool { return m.Signed }
	continues := plan.Continues(p)
	for n := 1 - r.Pinned(); n <= r.Len(); n++ {
		position := n + r.Pinned()
		invalid := !continues || position < p.FrameFrom || slices.Contains(p.Unbound, position)
		if invalid && plan.showsReply(n) && slices.ContainsFunc(r.Exchange(n), signed) {
			exchanges = append(exchanges, position)
		}
	}
	return exchanges
}

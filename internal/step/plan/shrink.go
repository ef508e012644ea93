package plan

import (
	"slices"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/step/shrink"
)

// shrinkResults comes after all else that decides which messages are shown.
func (d drafter) shrinkResults(plan Plan) Plan {
	in, r := d.in, d.in.Request
	if in.Shrink == nil || r.Len()+r.Pinned() == 0 {
		return plan
	}
	// A view cannot recall, but has to share its prefix with the steps.
	recall := in.Skill.Recall && !in.NoRecall && !r.NoMarkers
	name := in.History.FoldKey(min(plan.Edit.Cut+1, r.Len()), "")
	shrunk := in.Shrink.Shrink(string(name), shrink.Prompt{Request: r, Edit: plan.Edit, Recall: recall})
	if shrunk.Changed == nil {
		return plan
	}
	plan.Edit.Shrunk, plan.Spared, plan.added = shrunk.Messages, shrunk.Spared, plan.added-shrunk.Spared
	plan.shrunk, plan.newlyShrunk = shrunk.Style, r.Len() > 0 && shrunk.Changed[0] >= r.End(r.Len()-1)
	if in.CanRecall() {
		plan.Hidden.Shortened = slices.Concat(plan.Hidden.Shortened, shrunk.Changed)
	}
	return plan
}

// Continues reports whether the prompt shows the earlier exchanges as the last one did.
func (p Plan) Continues(last Progress) bool {
	return p.Frame == last.Frame && (p.shrunk == last.Shrunk || p.newlyShrunk && last.Shrunk == "")
}

// billed is the conversation with the sizes that the provider sees, by which a fold has to pay.
func (p Plan) billed(in *Input) *compactor.Conversation {
	r := in.Request
	if p.Edit.Shrunk == nil {
		return &r.Conversation
	}
	c := &compactor.Conversation{Messages: slices.Clone(r.Messages), Preamble: r.Preamble, HasTools: r.HasTools, Read: r.Read}
	for i, m := range p.Edit.Shrunk {
		if m.Raw != nil {
			c.Messages[i] = m
		}
	}
	c.Split(r.Pinned())
	return c
}

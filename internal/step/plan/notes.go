package plan

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/session"
	"github.com/stateproxy/stateproxy/tokenize"
)

type renderedNotes struct {
	text, digest   string
	tokens, steady int
	attached       [][]byte
}

func (d drafter) addNotes(plan Plan) Plan {
	r, state, patches := d.in.Request, d.at.State, d.at.Progress.Patches
	n := r.Len()
	notes := contract.Notes{State: state.Or(d.in.Skill.Initial), MaxBytes: d.limits.StateBytes, Watermark: state.Watermark, Cut: plan.cut}
	if plan.Inline {
		notes.Inline = &contract.Inline{Parameter: plan.Edit.Parameter, Uncovered: n - state.Watermark}
		// The last action can go only if the patch that came with it was applied.
		if _, patched := patches[n]; d.limits.Keep == 0 && patched && state.Watermark == n-1 && plan.Edit.Shortened == nil {
			if text, ok := r.LatestObservation(); ok && compactor.Lasting(&r.Conversation, n) == nil {
				notes.Observation, plan.Edit.Cut, plan.Hidden.Cut = &text, n, n
			}
		}
		for exchange, restored := range patches {
			if exchange > plan.Edit.Cut {
				plan.added += restored.Tokens()
			}
		}
	}
	plan.Edit.Kept = d.lasting(plan.Edit.Cut)
	notes.KeptReplies = plan.keptReplies()
	notes.Recall = d.in.CanRecall() && plan.Hidden.Cut > 0
	notes.Derived = d.in.Skill.Derived()
	notes.UserObserves = (plan.cut > 0 || plan.Inline && n > 0) && d.in.UserObserves(plan.cut)
	rendered := d.render(notes)
	plan.Edit.Notes, plan.Frame = rendered.text, rendered.digest
	// A provider's compaction returns the user's messages and summarises the rest.
	// In one of those, Σ would come back to the agent, and might miss the summary.
	plan.Edit.NotesAsReply = r.Compacts
	if !r.Compacts {
		plan.Edit.Attached = rendered.attached
	}
	plan.Notes, plan.Steady = rendered.tokens, rendered.steady
	plan.added += rendered.tokens - r.Tokens(0, plan.Edit.Cut)
	return plan
}

// render fills in what the notes carry over from the cut exchanges.
func (d drafter) render(notes contract.Notes) renderedNotes {
	var key session.Hash
	if notes.Inline == nil {
		budgets := d.limits
		budgets.Soft, budgets.Hard = 0, 0
		key = session.Sum(string(d.in.History.FoldKey(notes.Cut, "")), string(notes.State),
			strconv.Itoa(notes.Watermark), strconv.Itoa(notes.KeptReplies), strconv.FormatBool(notes.Recall), strconv.FormatBool(notes.UserObserves), fmt.Sprint(budgets))
		if rendered, ok := d.in.Notes.get(key); ok {
			return rendered
		}
	}
	notes.Instructions = d.in.Skill.Instructions(notes.State)
	carried := compactor.Carry(&d.in.Request.Conversation, notes.Cut, d.limits)
	notes.Standing, notes.Abridged = carried.Quotes, carried.Abridged
	notes.Pinned = d.in.Request.Pins(notes.Cut, notes.State, d.in.PinTools, d.limits)
	if d.in.Skill.Index {
		notes.Index = d.in.Request.Index(notes.Cut, d.limits)
	}
	text := notes.Text()
	rendered := renderedNotes{text: text, digest: session.Sum(text).String()[:16], tokens: tokenize.Count(text) + carried.AttachedTokens}
	for _, part := range carried.Attached {
		// A copy, or the cache would hold on to the whole request.
		rendered.attached = append(rendered.attached, bytes.Clone(part))
	}
	if notes.Observation == nil {
		rendered.steady = rendered.tokens - tokenize.Count(string(notes.State)+strings.Join(notes.Index, "\n"))
	}
	if notes.Inline == nil {
		d.in.Notes.add(key, rendered)
	}
	return rendered
}

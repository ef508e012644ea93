package plan

import (
	"fmt"
	"slices"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/session"
	"github.com/stateproxy/stateproxy/tokenize"
)

// absorbedResultTokens is what is shown of a cut result that stays only because its call does.
const absorbedResultTokens = 150

// lasting lists the cut messages that stay.
func (d drafter) lasting(cut int) []int {
	r := d.in.Request
	kept := compactor.Lasting(&r.Conversation, cut)
	// Reasoning that is bound to its prompt is lost with any cut.
	if !r.ReasoningOpensTurn || d.in.BindsReasoning || d.at.Progress.Binds || cut == 0 || !r.CallsTools(cut) {
		return kept
	}
	// The turn that is open at the cut keeps the reasoning with which it began.
	opening := cut
	for opening > 1 && r.CallsTools(opening-1) {
		opening--
	}
	if !r.Exchange(opening)[0].Signed {
		return kept
	}
	for i := r.End(opening - 1); i < r.End(opening); i++ {
		kept = append(kept, i)
	}
	slices.Sort(kept)
	return slices.Compact(kept)
}

// sizeLasting counts the cut messages that stay, and shortens the results among them.
func (d drafter) sizeLasting(plan Plan) Plan {
	r := d.in.Request
	if plan.Edit.Kept == nil {
		return plan
	}
	for _, i := range plan.Edit.Kept {
		m := r.Messages[i]
		plan.Lasting += r.Size(m)
		if m.Role == compactor.Assistant || m.Permanent || m.HasOpaque || r.Size(m) <= 2*absorbedResultTokens {
			continue
		}
		texts, spared := shortenAbsorbed(r.Read(m))
		if plan.Edit.Shortened == nil {
			plan.Edit.Shortened = map[int][]string{}
		}
		plan.Edit.Shortened[i] = texts
		plan.Lasting -= spared
	}
	plan.added += plan.Lasting
	plan.Frame = session.Sum(plan.Frame, fmt.Sprint(plan.Edit.Kept)).String()[:16]
	return plan
}

// shortenAbsorbed returns the text to show for each of a message's parts, and the tokens that this spares.
func shortenAbsorbed(content compactor.Content) (texts []string, spared int) {
	parts := content.Parts()
	texts = make([]string, len(parts))
	for n, part := range parts {
		if size := tokenize.Count(part.Text); part.Role == compactor.Tool && !part.Structured && size > absorbedResultTokens {
			texts[n] = compactor.Shorten(part.Text, size, absorbedResultTokens, false)
			spared += size - tokenize.Count(texts[n])
		}
	}
	return texts, spared
}

// showsReply reports whether the reply of exchange n is in the prompt.
func (p Plan) showsReply(n int) bool {
	r := p.request
	return n <= 0 || n > p.Edit.Cut || slices.ContainsFunc(p.Edit.Kept, func(i int) bool {
		return i >= r.End(n-1) && i < r.End(n) && r.Messages[i].Role == compactor.Assistant
	})
}

// keptReplies counts the cut replies that stay as the model sees them: items with nothing in between are one.
func (p Plan) keptReplies() (replies int) {
	messages := p.request.Messages
	for n, i := range p.Edit.Kept {
		next := p.request.End(p.Edit.Cut)
		if n+1 < len(p.Edit.Kept) {
			next = p.Edit.Kept[n+1]
		}
		goesOn := next < len(messages) && messages[next].Role == compactor.Assistant && messages[next].Joins
		if messages[i].Role == compactor.Assistant && !goesOn {
			replies++
		}
	}
	return replies
}

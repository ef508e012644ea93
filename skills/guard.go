package skills

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/stateproxy/stateproxy/internal/json/jsontree"
	"github.com/stateproxy/stateproxy/internal/skillfile"
)

type guard struct {
	*trigger
	// reason is the text as written, and filledIn gives it with its values.
	reason   string
	filledIn *expression
}

func (s *Skill) addGuards(source *skillfile.Source) error {
	for i, g := range source.Rules.Guards {
		at := fmt.Sprintf("guards/%d", i)
		if g.Reason == "" || g.Trigger == (skillfile.Trigger{}) {
			return source.RulesError(at, "a guard needs tool or if, to select what it refuses, and a reason to give the model")
		}
		when, err := compileTrigger(source, at, &g.Trigger, "$recent")
		if err != nil {
			return err
		}
		filledIn, err := compileExpression(interpolation(g.Reason), "$recent")
		if err != nil {
			return source.RulesError(at+"/reason", "what stands between {{ and }} is not a valid jq expression: %v", err)
		}
		s.guards = append(s.guards, guard{when, g.Reason, filledIn})
	}
	return nil
}

var placeholder = regexp.MustCompile(`(?s)\{\{(.*?)\}\}`)

// interpolation turns text with {{ expressions }} into one expression.
func interpolation(text string) string {
	var terms []string
	expressions := placeholder.FindAllStringSubmatch(text, -1)
	for i, literal := range placeholder.Split(text, -1) {
		terms = append(terms, string(jsontree.NewString(literal).Bytes()))
		if i < len(expressions) {
			terms = append(terms, "(("+expressions[i][1]+") | tostring)")
		}
	}
	return strings.Join(terms, " + ")
}

// Check returns the reasons for which the skill's guards refuse an action, or
// nil. state is Σ before this reply's patch, so that a model cannot talk its way
// past a guard, and uncovered are the exchanges that Σ lacks. A guard that
// cannot be evaluated refuses.
func (s *Skill) Check(ctx context.Context, state []byte, uncovered []Exchange, action Exchange) []string {
	if !s.Guarded() {
		return nil
	}
	current, err := s.parseState(state)
	if err != nil {
		return []string{"the action could not be checked: " + err.Error()}
	}
	p := newPass()
	recent := []any{}
	for _, e := range eventsOf(uncovered...) {
		current = p.reduce(ctx, s, current, e)
		recent = append(recent, e.object())
		// One result that a reducer cannot read must not block every later action.
		p.failures = nil
	}
	current = p.settle(ctx, s, current)
	var reasons []string
	for _, e := range eventsOf(action) {
		reasons = s.refusals(ctx, reasons, scope{event: e, state: current, extra: recent})
	}
	return reasons
}

func (s *Skill) refusals(ctx context.Context, reasons []string, in scope) []string {
	for _, g := range s.guards {
		if refused, err := g.selects(ctx, in); err != nil {
			reasons = appendOnce(reasons, clip(fmt.Sprintf("this rule could not be checked (%v): %s", err, g.reason)))
		} else if refused {
			reasons = appendOnce(reasons, clip(g.explain(ctx, in)))
		}
	}
	for _, sub := range s.subskills {
		if part := sub.part(in.state); part != nil {
			reasons = sub.refusals(ctx, reasons, scope{event: in.event, state: part, extra: in.extra})
		}
	}
	return reasons
}

func (g guard) explain(ctx context.Context, in scope) string {
	if text, _ := g.filledIn.first(ctx, in.state, in); text != nil {
		return text.Text()
	}
	return g.reason
}

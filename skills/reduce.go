package skills

import (
	"context"
	"fmt"

	"github.com/stateproxy/stateproxy/internal/json/jsontree"
	"github.com/stateproxy/stateproxy/internal/skillfile"
)

// A setter computes a top-level field, which is then read-only to the model.
type setter struct {
	field string
	value *expression
}

type reducer struct {
	*trigger
	setter
}

func (s *Skill) addReducers(source *skillfile.Source) error {
	for i, r := range source.Rules.Reducers {
		at := fmt.Sprintf("reducers/%d", i)
		when, err := compileTrigger(source, at, &r.Trigger)
		if err != nil {
			return err
		}
		set, err := s.compileSetter(source, at, r.Field, r.Set)
		if err != nil {
			return err
		}
		s.reducers = append(s.reducers, reducer{when, set})
	}
	return nil
}

func (s *Skill) compileSetter(source *skillfile.Source, at, field, set string, extra ...string) (setter, error) {
	if field == "" || set == "" {
		return setter{}, source.RulesError(at, "this needs a field, and set: a jq expression for its new value")
	}
	if !s.fields.allows(field) {
		return setter{}, source.RulesError(at+"/field", "%q is not a top-level field of the schema", field)
	}
	value, err := compileExpression(set, extra...)
	if err != nil {
		return setter{}, source.RulesError(at+"/set", "set is not a valid jq expression: %v", err)
	}
	s.readOnly = appendOnce(s.readOnly, field)
	return setter{field, value}, nil
}

// apply leaves the field as it is if the expression has no output, and deletes
// it if the output is null.
func (s setter) apply(ctx context.Context, in scope) (*jsontree.Value, error) {
	old := in.state.Get(s.field)
	value, err := s.value.first(ctx, old, in)
	switch {
	case err != nil || value == nil:
		return in.state, err
	case value.Is(jsontree.Null):
		return in.state.With(s.field, nil), nil
	}
	// jq sorts keys and keeps null members. Going through a patch undoes both.
	return in.state.With(s.field, jsontree.Merge(old, jsontree.Diff(old, value))), nil
}

// A pass is the runtime's bookkeeping during one move of the watermark.
type pass struct {
	// ending holds the event that ended each sub-skill that is still in the
	// state. It stays until the patches have absorbed its last exchange.
	ending map[*subskill]event
	// failures are the expressions that failed. After one, no more are run.
	failures []string
}

func newPass() *pass { return &pass{ending: map[*subskill]event{}} }

func (p *pass) note(err error, what string, e event) {
	if err != nil {
		p.failures = append(p.failures, fmt.Sprintf("%s failed on exchange %d: %v", what, e.exchange, err))
	}
}

func (p *pass) failed() bool { return len(p.failures) > 0 }

// reduce returns state after the reducers of s and of its sub-skills have seen e.
func (p *pass) reduce(ctx context.Context, s *Skill, state *jsontree.Value, e event) *jsontree.Value {
	for _, r := range s.reducers {
		if p.failed() {
			break
		}
		in := scope{event: e, state: state}
		selected, err := r.selects(ctx, in)
		if selected {
			state, err = r.apply(ctx, in)
		}
		p.note(err, "the reducer of "+r.field+" in "+s.Name, e)
	}
	for _, sub := range s.subskills {
		if !p.failed() {
			state = p.advance(ctx, sub, state, e)
		}
	}
	return state
}

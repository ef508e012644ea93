package skills

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/stateproxy/stateproxy/internal/json/jsontree"
	"github.com/stateproxy/stateproxy/internal/skillfile"
)

const (
	maxSubskills     = 16
	maxSubskillDepth = 2
	// resultField ends a sub-skill that no action ends.
	resultField = "result"
)

// A subskill is active while its parent's state has a member of its name. That
// member, its part, is its whole state, so nothing is kept outside Σ.
type subskill struct {
	*Skill
	// Either trigger may be absent, and a patch then does its work.
	enter, leave *trigger
	outcome      setter
}

func (s *Skill) addSubskills(folder skillfile.Folder, source *skillfile.Source, depth int) error {
	for i, declared := range source.Rules.Subskills {
		at := fmt.Sprintf("subskills/%d", i)
		if i == maxSubskills || depth == maxSubskillDepth {
			return source.RulesError(at, "a skill has at most %d sub-skills, nested at most %d deep", maxSubskills, maxSubskillDepth)
		}
		child, err := s.loadSubskill(folder, source, at, declared.Name, depth)
		if err != nil {
			return err
		}
		sub := &subskill{Skill: child}
		if sub.enter, err = compileTrigger(source, at+"/enter", declared.Enter); err != nil {
			return err
		}
		if sub.leave, err = compileTrigger(source, at+"/leave", declared.Leave, "$sub"); err != nil {
			return err
		}
		if sub.leave == nil && !child.fields.allows(resultField) {
			return source.RulesError(at, "nothing ends %s: give it leave, or a field named %s", child.Name, resultField)
		}
		if sub.outcome, err = s.compileSetter(source, at, declared.Field, cmp.Or(declared.Set, "$sub."+resultField), "$sub"); err != nil {
			return err
		}
		s.subskills = append(s.subskills, sub)
		s.Version = digest(s.Version, child.Version)
	}
	return nil
}

func (s *Skill) loadSubskill(folder skillfile.Folder, source *skillfile.Source, at, name string, depth int) (*Skill, error) {
	if err := skillfile.CheckName(name); err != nil {
		return nil, source.RulesError(at+"/name", "%v", err)
	}
	if slices.Contains(s.fields.declared, name) || s.subskill(name) != nil {
		return nil, source.RulesError(at+"/name", "%s is already a field or a sub-skill; its state needs that name to itself", name)
	}
	inner, err := folder.Sub("subskills/" + name)
	if err != nil {
		return nil, err
	}
	child, err := load(inner, depth+1)
	if err != nil {
		return nil, source.RulesError(at+"/name", "in the sub-skill %s: %v", name, err)
	}
	if child.Name != name || child.schema == nil {
		return nil, source.RulesError(at+"/name", "%s must hold a skill named %s that has a %s", inner.Path, name, skillfile.SchemaFile)
	}
	return child, nil
}

func (s *Skill) subskill(name string) *subskill {
	if i := slices.IndexFunc(s.subskills, func(sub *subskill) bool { return sub.Name == name }); i >= 0 {
		return s.subskills[i]
	}
	return nil
}

// part returns the sub-skill's state, or nil while it is not active.
func (sub *subskill) part(parent *jsontree.Value) *jsontree.Value {
	if part := parent.Get(sub.Name); part.Is(jsontree.Object) {
		return part
	}
	return nil
}

// open returns parent with the sub-skill active.
func (sub *subskill) open(parent *jsontree.Value) *jsontree.Value {
	if sub.part(parent) != nil {
		return parent
	}
	return parent.With(sub.Name, sub.initial)
}

// openFor activates each sub-skill that patch writes to. That lets the model
// have a sub-skill's instructions at its very next step, one step before the
// watermark passes the action that enters it.
func (s *Skill) openFor(state, patch *jsontree.Value) *jsontree.Value {
	for _, sub := range s.subskills {
		if sub.part(patch) != nil {
			state = sub.open(state)
			state = state.With(sub.Name, sub.openFor(sub.part(state), sub.part(patch)))
		}
	}
	return state
}

// advance shows one event to a sub-skill.
func (p *pass) advance(ctx context.Context, sub *subskill, parent *jsontree.Value, e event) *jsontree.Value {
	entering, err := sub.enter.selects(ctx, scope{event: e, state: parent})
	p.note(err, "enter of "+sub.Name, e)
	if _, ending := p.ending[sub]; ending && !entering {
		return parent
	}
	if entering {
		if _, ending := p.ending[sub]; ending {
			parent = p.end(ctx, sub, parent)
		}
		parent = sub.open(parent)
	}
	if sub.part(parent) == nil {
		return parent
	}
	part := p.reduce(ctx, sub.Skill, sub.part(parent), e)
	parent = parent.With(sub.Name, part)
	leaving, err := sub.leave.selects(ctx, scope{event: e, state: parent, extra: part.Any()})
	p.note(err, "leave of "+sub.Name, e)
	if leaving {
		p.ending[sub] = e
	}
	return parent
}

// settle ends every sub-skill that is over, innermost first.
func (p *pass) settle(ctx context.Context, s *Skill, state *jsontree.Value) *jsontree.Value {
	for _, sub := range s.subskills {
		if sub.part(state) == nil {
			continue
		}
		part := p.settle(ctx, sub.Skill, sub.part(state))
		state = state.With(sub.Name, part)
		if _, ending := p.ending[sub]; ending || sub.leave == nil && part.Get(resultField) != nil {
			state = p.end(ctx, sub, state)
		}
	}
	return state
}

// end replaces a sub-skill's part with its result.
func (p *pass) end(ctx context.Context, sub *subskill, parent *jsontree.Value) *jsontree.Value {
	part := p.settle(ctx, sub.Skill, sub.part(parent))
	last := p.ending[sub]
	delete(p.ending, sub)
	parent, err := sub.outcome.apply(ctx, scope{event: last, state: parent.With(sub.Name, nil), extra: part.Any()})
	p.note(err, "set of "+sub.Name, last)
	return parent
}

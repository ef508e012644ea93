package skills

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/jsontree"
	"github.com/stateproxy/stateproxy/internal/skillfile"
)

const defaultMaxBytes = 12000

func load(folder skillfile.Folder) (*Skill, error) {
	source, err := skillfile.Read(folder)
	if err != nil {
		return nil, err
	}
	return compile(source)
}

func compile(source *skillfile.Source) (*Skill, error) {
	rules := source.Rules
	declared, err := json.Marshal(rules)
	if err != nil {
		return nil, err
	}
	s := &Skill{
		Name:        source.Name,
		Description: source.Description,
		Mode:        rules.Mode,
		Keep:        rules.Keep,
		MaxBytes:    cmp.Or(rules.MaxBytes, defaultMaxBytes),
		Recall:      rules.Recall == nil || *rules.Recall,
		Index:       rules.Index == nil || *rules.Index,
		body:        source.Body,
	}
	s.Version = digest(s.Name, s.body, string(source.Schema), string(declared))
	if source.Schema == nil {
		if s.Name == defaultSkill {
			return nil, source.SkillError("name", "a skill named general is the base of all others, so it needs a schema.json")
		}
		return s, nil
	}
	if s.schema, err = contract.CompileSchema(source.Schema); err != nil {
		if place, ok := errors.AsType[*contract.SchemaError](err); ok {
			return nil, source.SchemaError(place.Path, err)
		}
		return nil, source.SchemaError(nil, err)
	}
	s.stateGuide = "State schema: " + s.schema.String()
	return s, s.setStates(source)
}

// setStates checks the initial state and the example against the skill's rules.
func (s *Skill) setStates(source *skillfile.Source) error {
	initial, err := parseObject("initial", []byte(cmp.Or(string(source.Rules.Initial), "{}")))
	if err != nil {
		return source.RulesError("initial", "%v", err)
	}
	// A merge drops null members, which no patch could reproduce.
	s.Initial = jsontree.Merge(nil, initial).Bytes()
	if violations := s.Validate(s.Initial); len(violations) > 0 {
		return source.RulesError("initial", "the initial state, %.60s, is invalid: %s", s.Initial, strings.Join(violations, "; "))
	}
	if example := source.Rules.Example; example != "" {
		if _, rejection := s.Apply(context.Background(), nil, Update{Patches: [][]byte{[]byte(example)}}); rejection != nil {
			return source.RulesError("example", "the example would be rejected: %s", strings.Join(rejection.Violations, "; "))
		}
		s.stateGuide += "\nExample patch: " + string(example)
	}
	return nil
}

package skills

import (
	"fmt"
	"strings"

	"github.com/stateproxy/stateproxy/internal/json/jsontree"
	"github.com/stateproxy/stateproxy/internal/skillfile"
)

// Instructions returns what the model is told about the skill while Σ is state:
// the body, the schema, an example patch, and the same for active sub-skills.
func (s *Skill) Instructions(state []byte) string {
	if len(s.subskills) == 0 {
		return s.instructions(nil, "")
	}
	// An unreadable state has no active sub-skill.
	tree, _ := s.parseState(state)
	return s.instructions(tree, "")
}

// instructions describes the skill whose state is at path.
func (s *Skill) instructions(state *jsontree.Value, path string) string {
	text := s.body + "\n" + s.stateGuide
	for _, sub := range s.subskills {
		at := jsontree.Path(path, sub.Name)
		part := sub.part(state)
		if part == nil {
			text += sub.invitation(at, s.Derived())
			continue
		}
		text += fmt.Sprintf("\n\n## Sub-task under way: %s\nIts state is the field %s, and the schema and patches below belong inside that field.", sub.Name, at)
		if sub.leave == nil && !sub.Derived() {
			text += fmt.Sprintf(" To end it, set %s.%s.", at, resultField)
		}
		text += " Only its outcome will remain.\n" + sub.instructions(part, at)
	}
	return text
}

func (sub *subskill) invitation(path string, derived bool) string {
	text := fmt.Sprintf("\nSub-task %s: %s", sub.Name, sub.Description)
	switch {
	case derived:
		return text
	case sub.enter != nil && sub.enter.tool != "":
		return text + fmt.Sprintf(" When you call %s, also patch %s to {}.", sub.enter.tool, path)
	}
	return text + fmt.Sprintf(" To begin it, patch %s to {}.", path)
}

func (s *Skill) describeState(rules skillfile.Rules) string {
	lines := []string{"State schema: " + s.schema.String()}
	if s.Derived() {
		return lines[0] + "\nThe state is kept up to date for you."
	}
	if len(s.readOnly) > 0 {
		lines = append(lines, "Kept up to date for you, never patch: "+strings.Join(s.readOnly, ", "))
	}
	if len(rules.Immutable) > 0 {
		lines = append(lines, "Fixed once set: "+strings.Join(rules.Immutable, ", "))
	}
	if rules.Example != "" {
		lines = append(lines, "Example patch: "+string(rules.Example))
	}
	return strings.Join(lines, "\n")
}

// Package skills loads Agent Skills folders and enforces what they declare
// about Σ, the execution state.
//
// A folder holds SKILL.md and, unless the skill is instructions only,
// schema.json or state.yaml. docs/skills.md describes the files.
package skills

import (
	"context"

	"github.com/stateproxy/stateproxy/contract"
)

// Skill is a procedure and the rules for its state. It is safe for concurrent
// use, and its fields are not to be changed.
type Skill struct {
	Name string
	// Version digests everything that affects behaviour.
	Version     string
	Description string
	// Mode and Keep are the skill's preferences, if it has any.
	Mode string
	Keep *int
	// MaxBytes bounds the state.
	MaxBytes int
	// Recall and Index say whether the model may ask for cut text, and whether
	// it is shown a list of cut actions.
	Recall, Index bool
	// Initial is the state before the first exchange.
	Initial []byte

	body string
	// schema is nil if the skill is instructions only.
	schema *contract.Schema
	// stateGuide follows the body: the schema and an example.
	stateGuide string
}

// Call is one tool call. Arguments is its JSON, without the patch.
type Call struct{ Name, Arguments, Result string }

// Exchange is one assistant message and all that follows it up to the next.
type Exchange struct {
	Number int
	// Text is the assistant's.
	Text  string
	Calls []Call
	// Observation is the text of the user messages that follow.
	Observation string
}

// Instructions returns what the model is told about the skill while Σ is state.
func (s *Skill) Instructions(state []byte) string { return s.body + "\n" + s.stateGuide }

// Reduces reports whether Apply needs Update.Exchanges.
func (s *Skill) Reduces() bool { return false }

// Derived reports whether reducers own every field, so that the model need not
// be asked for patches.
func (s *Skill) Derived() bool { return false }

// Guarded reports whether Check can refuse an action.
func (s *Skill) Guarded() bool { return false }

// Check returns the reasons for which the skill's guards refuse an action.
func (s *Skill) Check(ctx context.Context, state []byte, uncovered []Exchange, action Exchange) []string {
	return nil
}

package replay

import (
	"cmp"
	"fmt"

	"github.com/stateproxy/stateproxy/skills"
)

// assumedMember holds the filler in the Σ of any skill but general, whose schema is not known here.
const assumedMember = "assumed"

// author writes the patches that a model would have written for one skill.
type author struct {
	skill   *skills.Skill
	general bool
}

func (o Options) author() (author, error) {
	general, err := skills.Bundled().Get("")
	if err != nil {
		return author{}, err
	}
	skill, err := cmp.Or(o.Skills, skills.Bundled()).Get(o.Skill)
	if err != nil {
		return author{}, err
	}
	return author{skill, skill.Version == general.Version}, nil
}

// library is what the proxy loads.
func (o Options) library(a author) *skills.Library {
	if a.general {
		return nil
	}
	return cmp.Or(o.Skills, skills.Bundled()).Rehearsal(assumedMember)
}

// stateTokens is the size of the model's part of Σ. It leaves half of the limit to reducers.
func (a author) stateTokens() int {
	if a.skill.Derived() {
		return 0
	}
	return min(stateTokens, a.skill.MaxBytes/2/len(filler(1)))
}

func (a author) patchTokens() int { return min(patchTokens, a.stateTokens()) }

// patch is a fold's, or where inline is set a reply's.
func (a author) patch(call int, inline bool) string {
	switch {
	case a.general && inline:
		return inlinePatch(call)
	case a.general:
		return statePatch(call)
	case inline:
		parts := max(a.stateTokens()/patchTokens, 1)
		return fmt.Sprintf(`{%q:{"%d":"%d%s"}}`, assumedMember, call%parts, call, filler(a.patchTokens()-6))
	}
	return fmt.Sprintf(`{%q:"%d%s"}`, assumedMember, call, filler(a.stateTokens()-5))
}

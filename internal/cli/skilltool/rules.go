package skilltool

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/internal/skillfile"
)

// rule is a guard, a reducer, or a sub-skill's start or end, with its place in state.yaml.
type rule struct {
	skillfile.Trigger
	source *skillfile.Source
	at     string
	// what names the rule in a finding.
	what  string
	guard bool
	// field and set are empty in a rule that sets nothing.
	field, set string
	// mark is text that the skill's messages about this rule are likely to hold.
	mark string
}

var placeholder = regexp.MustCompile(`(?s)\{\{.*?\}\}`)

// rulesIn lists the rules of a skill and of its sub-skills.
func rulesIn(folder skillfile.Folder) ([]*rule, error) {
	source, err := skillfile.Read(folder)
	if err != nil {
		return nil, err
	}
	var rules []*rule
	for i, r := range source.Rules.Reducers {
		rules = append(rules, &rule{
			Trigger: r.Trigger, source: source, at: fmt.Sprintf("reducers/%d", i), what: "the reducer of " + r.Field, field: r.Field, set: r.Set, mark: r.Field,
		})
	}
	for i, g := range source.Rules.Guards {
		longest := slices.MaxFunc(placeholder.Split(g.Reason, -1), func(a, b string) int { return len(a) - len(b) })
		rules = append(rules, &rule{Trigger: g.Trigger, source: source, at: fmt.Sprintf("guards/%d", i), what: "the guard", guard: true, mark: longest})
	}
	for i, sub := range source.Rules.Subskills {
		at := fmt.Sprintf("subskills/%d", i)
		if sub.Enter != nil {
			rules = append(rules, &rule{Trigger: *sub.Enter, source: source, at: at + "/enter", what: "the start of " + sub.Name, mark: "enter of " + sub.Name})
		}
		leave := cmp.Or(sub.Leave, &skillfile.Trigger{})
		rules = append(rules, &rule{
			Trigger: *leave, source: source, at: at + "/leave", what: "the end of " + sub.Name, field: sub.Field, set: cmp.Or(sub.Set, "$sub.result"), mark: " of " + sub.Name,
		})
		inner, err := folder.Sub("subskills/" + sub.Name)
		if err != nil {
			return nil, err
		}
		more, err := rulesIn(inner)
		if err != nil {
			return nil, err
		}
		rules = append(rules, more...)
	}
	return rules, nil
}

// say places a finding at the rule.
func (r *rule) say(format string, args ...any) string {
	return r.source.RulesError(r.at, "%s %s", r.what, fmt.Sprintf(format, args...)).Error()
}

func matches(pattern, tool string) bool {
	matched, _ := path.Match(pattern, tool) // the skill has been loaded, so the pattern is valid
	return matched && tool != ""
}

// sees reports whether the rule is run on a call to tool, which is "" for a reply without one.
func (r *rule) sees(tool string) bool { return r.Tool == "" || matches(r.Tool, tool) }

var comparedTool = regexp.MustCompile(`\$tool\s*[!=]=\s*"([\w.-]+)"`)

// tools are the names and patterns that the rule selects by.
func (r *rule) tools() (names []string) {
	if r.Tool != "" {
		names = append(names, r.Tool)
	}
	for _, found := range comparedTool.FindAllStringSubmatch(r.If, -1) {
		names = append(names, found[1])
	}
	return names
}

var (
	stateField = regexp.MustCompile(`\$(?:state|sub)\.(\w+)`)
	// inputField is a path that starts at a condition's input, which is Σ, and not after a pipe.
	inputField = regexp.MustCompile(`(?:^|\band|\bor)[\s(]*\.(\w+)`)
)

// readsModelField reports whether the rule reads a field of Σ that none of the rules sets.
func (r *rule) readsModelField(rules []*rule) bool {
	read := slices.Concat(stateField.FindAllStringSubmatch(r.If+" "+r.set, -1), inputField.FindAllStringSubmatch(r.If, -1))
	return slices.ContainsFunc(read, func(found []string) bool {
		return !slices.ContainsFunc(rules, func(other *rule) bool { return other.field == found[1] })
	})
}

// blame finds the rule behind a skill's message about a call to tool.
func blame(rules []*rule, guard bool, tool, message string) *rule {
	fit := func(r *rule) (score int) {
		for _, holds := range []bool{r.guard == guard, r.sees(tool), strings.Contains(message, r.mark), r.Tool != ""} {
			if score *= 2; holds {
				score++
			}
		}
		return score
	}
	return slices.MaxFunc(rules, func(a, b *rule) int { return cmp.Or(fit(a)-fit(b), len(a.mark)-len(b.mark)) })
}

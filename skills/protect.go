package skills

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/json/jsontree"
	"github.com/stateproxy/stateproxy/internal/skillfile"
)

const anyKey = "*"

func (s *Skill) addImmutable(source *skillfile.Source) error {
	for i, dotted := range source.Rules.Immutable {
		path := strings.Split(dotted, ".")
		if slices.Contains(path, "") || path[0] != anyKey && !s.fields.allows(path[0]) {
			return source.RulesError(fmt.Sprintf("immutable/%d", i), "%q is not a path in the schema, such as goal or orders.*.id", dotted)
		}
		s.immutable = append(s.immutable, path)
	}
	return nil
}

// A change is what the patches did to the part of the state at path.
type change struct {
	path          string
	before, after *jsontree.Value
}

func (c change) at(name string) change {
	return change{jsontree.Path(c.path, name), c.before.Get(name), c.after.Get(name)}
}

// protect finds what the patches changed and may not. exchanges is how many
// they absorb.
func (s *Skill) protect(c change, exchanges int, found *faults) {
	for _, field := range s.readOnly {
		if f := c.at(field); !jsontree.Equal(f.before, f.after) {
			found.add(contract.FaultImmutable, f.path+": is kept up to date for you; leave it out of the patch")
		}
	}
	for _, path := range s.immutable {
		found.add(contract.FaultImmutable, rewritten(c, path)...)
	}
	found.add(contract.FaultWipe, s.wiped(c, exchanges)...)
	for _, sub := range s.subskills {
		switch part := c.at(sub.Name); {
		case sub.part(c.before) == nil:
		case sub.part(c.after) == nil:
			found.add(contract.FaultImmutable, part.path+": is removed for you when this sub-task ends; do not delete or replace it")
		default:
			sub.protect(part, exchanges, found)
		}
	}
}

func rewritten(c change, path []string) (violations []string) {
	switch {
	case c.before == nil || c.before == c.after:
	case len(path) == 0:
		if !jsontree.Equal(c.before, c.after) {
			return []string{c.path + ": cannot be changed or deleted once set; leave it out of the patch"}
		}
	case path[0] == anyKey:
		for _, m := range c.before.Members {
			violations = append(violations, rewritten(c.at(m.Name), path[1:])...)
		}
	default:
		return rewritten(c.at(path[0]), path[1:])
	}
	return violations
}

func (s *Skill) wiped(c change, exchanges int) []string {
	if s.wipe == nil {
		return nil
	}
	deleted, all := lost(c.before, c.after), entries(c.before)
	if deleted <= int(s.wipe.Entries)*max(1, exchanges) || float64(deleted) <= s.wipe.Share*float64(all) {
		return nil
	}
	return []string{fmt.Sprintf("the patch deletes %d of the state's %d entries at once; delete only what a result has made untrue, "+
		"and leave out what has not changed, which then stays", deleted, all)}
}

// entries counts scalars and array items.
func entries(v *jsontree.Value) int {
	switch {
	case v == nil:
		return 0
	case v.Is(jsontree.Array):
		return len(v.Items)
	case !v.Is(jsontree.Object):
		return 1
	}
	n := 0
	for _, m := range v.Members {
		n += entries(m.Value)
	}
	return n
}

// lost counts the entries that are gone. One that has a new value is not.
func lost(before, after *jsontree.Value) int {
	if !before.Is(jsontree.Object) || !after.Is(jsontree.Object) {
		return max(0, entries(before)-entries(after))
	}
	n := 0
	for _, m := range before.Members {
		n += lost(m.Value, after.Get(m.Name))
	}
	return n
}

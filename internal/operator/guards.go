package operator

import (
	"context"
	"maps"
	"slices"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/session"
)

// GuardedSkills names the skills with guards that recent sessions used on a
// route, or on session.AllRoutes. It is for a warning, so a ledger that fails gives none.
func (s Service) GuardedSkills(ctx context.Context, route string) []string {
	recent, _ := s.Ledger.Sessions(ctx, baseline.Query{Limit: 1000})
	guarded := map[string]bool{}
	for _, used := range recent.Sessions {
		if route != session.AllRoutes && route != used.Route {
			continue
		}
		if skill, err := s.Skills.Get(used.Skill); used.Setup.Guards || err == nil && skill.Guarded() {
			guarded[used.Skill] = true
		}
	}
	return slices.Sorted(maps.Keys(guarded))
}

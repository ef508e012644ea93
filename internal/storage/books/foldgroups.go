package books

import (
	"slices"

	"github.com/stateproxy/stateproxy/baseline"
)

// joinFoldGroups mends totals from before rows named the model that they served,
// in which a fold model has a group of its own. Where its route has one model
// with steps, the folds can only have served that one.
func joinFoldGroups(groups []baseline.Group) []baseline.Group {
	served := map[string][]*baseline.Totals{}
	for i, g := range groups {
		if g.Totals.Steps > 0 {
			served[g.Route] = append(served[g.Route], &groups[i].Totals)
		}
	}
	joins := func(g baseline.Group) bool {
		return g.Totals.Steps == 0 && g.Totals.Folds > 0 && len(served[g.Route]) == 1
	}
	for _, g := range groups {
		if joins(g) {
			served[g.Route][0].Add(&g.Totals)
		}
	}
	return slices.DeleteFunc(groups, joins)
}

package operator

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

// groupSavings withholds the saving of a group whose route has folds that no
// group of steps accounts for, as totals from an earlier release can.
func groupSavings(g baseline.Group, all []baseline.Group) baseline.Savings {
	s := g.Totals.Savings()
	strayFolds := func(other baseline.Group) bool {
		return other.Route == g.Route && other.Totals.Steps == 0 && other.Totals.Folds > 0
	}
	if s.Withheld == "" && slices.ContainsFunc(all, strayFolds) {
		s.Share, s.USD, s.Withheld = baseline.Range{}, nil, "it is not known which of this route's models its fold model served"
	}
	return s
}

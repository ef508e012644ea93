package admin

import (
	"slices"

	"github.com/stateproxy/stateproxy/baseline"
)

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

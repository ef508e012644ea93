package chain

import (
	"testing"

	"github.com/stateproxy/stateproxy/baseline"
)

func TestStepsCutBeforeARunsOwnFoldAreReused(t *testing.T) {
	cut := baseline.Call{Session: "s", Kind: baseline.KindAgent, Layout: baseline.Layout{Cut: 4}}
	fold := baseline.Call{Session: "s", Kind: baseline.KindFold, Change: &baseline.Change{Outcome: baseline.PatchApplied}}
	var tally Tally
	for _, call := range []baseline.Call{{Session: "s", Kind: baseline.KindAgent}, cut, cut, fold, cut} {
		tally.Count(call)
	}
	if got := tally.Summary().Totals.Reused; got != 2 {
		t.Errorf("%d steps reused a fold, want 2", got)
	}
}

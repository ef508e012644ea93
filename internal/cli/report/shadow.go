package report

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/stateproxy/stateproxy/internal/cli/display"
	"github.com/stateproxy/stateproxy/internal/operator"
)

// shadow writes what shadow mode has found. It writes nothing for nil.
func shadow(w io.Writer, r *operator.ShadowReport) error {
	if r == nil {
		return nil
	}
	a := r.Agreement
	fmt.Fprintf(w, "\nShadow mode: %s points in %s sessions. Matching actions are not task success.\n", count(int64(a.Points)), count(int64(a.Runs)))
	var rows [][]string
	if a.Points > 0 {
		interval := "no interval: " + a.Withheld
		if a.Interval != nil {
			interval = "95%: " + span(*a.Interval, percent)
		}
		rows = [][]string{
			{"  Compacted matches", percent(a.Compacted)},
			{"  The model matches itself", percent(a.Full)},
			{"  Difference", percent(a.Difference) + " (" + interval + ")"},
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(r.Decisions.Divergences)) {
		rows = append(rows, []string{"  Diverged: " + kind, count(int64(r.Decisions.Divergences[kind]))})
	}
	spent := count(r.Calls) + " calls, " + count(r.Usage.Prompt+r.Usage.Output) + " tokens"
	if r.Unpriced == 0 {
		spent += ", " + dollars(r.USD)
	}
	return display.Table(w, append(rows, []string{"  Spent, beside the above", spent}))
}

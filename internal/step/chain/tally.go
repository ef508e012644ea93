package chain

import (
	"maps"
	"slices"

	"github.com/stateproxy/stateproxy/baseline"
)

// Tally counts one run's calls alone. The ledger has a resumed session's earlier ones too.
type Tally struct {
	// parents has each session's parent, or "".
	parents map[string]string
	// changed has the sessions whose Σ this run has changed.
	changed map[string]bool
	totals  baseline.Totals
}

// Count adds a row. A session's rows must come in order.
func (t *Tally) Count(call baseline.Call) {
	if t.parents == nil {
		t.parents, t.changed = map[string]string{}, map[string]bool{}
	}
	t.parents[call.Session] = call.Parent
	if call.Change != nil && call.Change.Outcome == baseline.PatchApplied {
		t.changed[call.Session] = true
	}
	// A rerun may continue the very session that paid for its Σ.
	if call.Kind == baseline.KindAgent && call.Layout.Cut > 0 && !t.changed[call.Session] {
		call.Reused = true
	}
	t.totals.Count(&call)
}

// Summary shares no memory with t.
func (t *Tally) Summary() Summary {
	s := Summary{Sessions: slices.Sorted(maps.Keys(t.parents))}
	s.Totals.Add(&t.totals)
	return s
}

// Tasks leaves out subagents, or an experiment would count one exit code several times.
func (t *Tally) Tasks() (sessions []string) {
	for id, parent := range t.parents {
		if _, seen := t.parents[parent]; !seen {
			sessions = append(sessions, id)
		}
	}
	return sessions
}

package bench

import (
	"cmp"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/step/tariff"
)

// tally sums a run's upstream calls, the proxy's and the rivals' own included.
type tally struct {
	Calls      int64 `json:"calls"`
	Prompt     int64 `json:"prompt"`
	Completion int64 `json:"completion"`
	MaxPrompt  int64 `json:"max_prompt"`
	// Costs are in uncached input tokens.
	Cost        float64 `json:"cost"`
	CostNoCache float64 `json:"cost_no_cache"`
	USD         float64 `json:"usd"`
	Unpriced    bool    `json:"unpriced"`
	Estimated   bool    `json:"estimated"`

	Patches map[string]Patches `json:"patches,omitempty"`
	Faults  map[string]int     `json:"faults,omitempty"`
}

// Patches counts what became of the patches that were asked for.
type Patches struct {
	Valid   int `json:"valid"`
	Invalid int `json:"invalid"`
	Missing int `json:"missing"`
}

func (p Patches) plus(q Patches) Patches {
	return Patches{p.Valid + q.Valid, p.Invalid + q.Invalid, p.Missing + q.Missing}
}

// count adds a call. offered is the carrier that a missing patch was asked in.
func (t *tally) count(call baseline.Call, prices tariff.Tariff, offered string) {
	if call.Change != nil {
		change := *call.Change
		change.Carrier = cmp.Or(change.Carrier, offered)
		t.countPatch(change)
	}
	usage := call.Usage
	if usage.Prompt == 0 {
		return
	}
	t.Calls++
	t.Prompt += usage.Prompt
	t.Completion += usage.Output
	t.MaxPrompt = max(t.MaxPrompt, usage.Prompt)
	t.Cost += prices.Units(usage)
	t.CostNoCache += prices.Units(baseline.Usage{Prompt: usage.Prompt, Output: usage.Output})
	t.USD += prices.Units(usage) * prices.InputUSD / 1e6
	t.Unpriced = t.Unpriced || prices.InputUSD == 0
	t.Estimated = t.Estimated || call.Estimated
}

func (t *tally) countPatch(change baseline.Change) {
	if t.Patches == nil {
		t.Patches = map[string]Patches{}
	}
	if t.Faults == nil {
		t.Faults = map[string]int{}
	}
	counts := t.Patches[change.Carrier]
	switch change.Outcome {
	case baseline.PatchApplied:
		counts.Valid++
	case baseline.PatchMissing:
		counts.Missing++
	default:
		counts.Invalid++
		t.Faults[change.Fault]++
	}
	t.Patches[change.Carrier] = counts
}

// point is a run after one step.
type point struct {
	// Prompt is this step's, and the rest are running totals.
	Prompt      int64   `json:"prompt"`
	Cost        float64 `json:"cost"`
	CostNoCache float64 `json:"cost_no_cache"`
	Score       float64 `json:"score"`
	Mistakes    int     `json:"mistakes"`
}

// recoveries has, for each disturbance, the number of steps up to the last
// mistake before the next one. A wrong belief can lie unused for a while, so
// the first right action after a disturbance proves nothing.
func recoveries(curve []point, disturbed func(afterStep int) bool) (steps []int) {
	since := 0
	for i := 1; i < len(curve); i++ {
		if disturbed(i) {
			steps, since = append(steps, 0), i
		}
		if len(steps) > 0 && curve[i].Mistakes > curve[i-1].Mistakes {
			steps[len(steps)-1] = i + 1 - since
		}
	}
	return steps
}

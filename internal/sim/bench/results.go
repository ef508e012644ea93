package bench

import (
	"fmt"
	"math"
	"slices"
)

// Report is what a bench measured.
type Report struct {
	Settings Settings `json:"settings"`
	// Models has more than one name if a snapshot continued on another model.
	Models []string `json:"models"`
	// Scripted is set if a scripted model took any step.
	Scripted bool `json:"scripted"`
	// PausedAt is the step after which unfinished runs wait in the snapshot.
	PausedAt int      `json:"paused_at,omitzero"`
	Results  []Result `json:"results"`
}

// Result is one arm at one horizon. Patches and faults are sums over the seeds,
// the largest prompt is the largest of any, and the other figures are means.
type Result struct {
	Arm        string  `json:"arm"`
	Steps      int     `json:"steps"`
	StepsTaken float64 `json:"steps_taken"`
	// Success is the share of runs that ended with a score of 1.
	Success float64 `json:"success"`
	Score   float64 `json:"score"`
	// ScoreSD is the sample standard deviation of Scores, which has one per seed.
	ScoreSD float64   `json:"score_sd"`
	Scores  []float64 `json:"scores"`

	Calls            int64 `json:"calls"`
	PromptTokens     int64 `json:"prompt_tokens"`
	CompletionTokens int64 `json:"completion_tokens"`
	TotalTokens      int64 `json:"total_tokens"`
	MaxPromptTokens  int64 `json:"max_prompt_tokens"`
	// Estimated is set if the provider left out a count.
	Estimated bool `json:"estimated"`
	// Costs are in uncached input tokens. CostUSD is 0 where the price is unknown.
	Cost        float64 `json:"cost"`
	CostNoCache float64 `json:"cost_no_cache"`
	CostUSD     float64 `json:"cost_usd,omitzero"`

	// Patches is by carrier, and Faults says why the invalid ones were rejected.
	Patches map[string]Patches `json:"patches"`
	Faults  map[string]int     `json:"patch_faults"`
	// StepsToRecover is nil if nothing disturbed the runs.
	StepsToRecover *float64 `json:"steps_to_recover"`
	// Stopped says why runs ended early.
	Stopped []string `json:"stopped,omitempty"`

	// curve is the mean run, as far as every seed got.
	curve []point
}

func (b *bench) summarise() *Report {
	r := &Report{Settings: b.settings, Models: b.journal.Models, Scripted: slices.Contains(b.journal.Models, ScriptedModel)}
	for _, steps := range b.settings.Steps {
		for _, name := range b.settings.Arms {
			trials := make([]*trial, b.settings.Seeds)
			for i := range trials {
				if trials[i] = b.journal.trial(name, steps, uint64(i+1)); !trials[i].Done {
					r.PausedAt = b.StopAt
				}
			}
			r.Results = append(r.Results, b.settings.combine(trials))
		}
	}
	return r
}

func (s Settings) combine(trials []*trial) Result {
	count := func(of func(*trial) int64) int64 {
		return int64(math.Round(mean(trials, func(t *trial) float64 { return float64(of(t)) })))
	}
	r := Result{
		Arm: trials[0].Arm, Steps: trials[0].Steps,
		StepsTaken:       mean(trials, func(t *trial) float64 { return float64(len(t.Curve)) }),
		Success:          mean(trials, (*trial).success),
		Score:            mean(trials, func(t *trial) float64 { return t.Score }),
		Calls:            count(func(t *trial) int64 { return t.Tally.Calls }),
		PromptTokens:     count(func(t *trial) int64 { return t.Tally.Prompt }),
		CompletionTokens: count(func(t *trial) int64 { return t.Tally.Completion }),
		Cost:             mean(trials, func(t *trial) float64 { return t.Tally.Cost }),
		CostNoCache:      mean(trials, func(t *trial) float64 { return t.Tally.CostNoCache }),
		StepsToRecover:   s.stepsToRecover(trials),
		Patches:          map[string]Patches{}, Faults: map[string]int{}, curve: meanCurve(trials),
	}
	r.TotalTokens = r.PromptTokens + r.CompletionTokens
	if !slices.ContainsFunc(trials, func(t *trial) bool { return t.Tally.Unpriced }) {
		r.CostUSD = mean(trials, func(t *trial) float64 { return t.Tally.USD })
	}
	if n := float64(len(trials)); n > 1 {
		r.ScoreSD = math.Sqrt(mean(trials, func(t *trial) float64 { return (t.Score - r.Score) * (t.Score - r.Score) }) * n / (n - 1))
	}
	for _, t := range trials {
		r.gather(t)
	}
	return r
}

func (t *trial) success() float64 {
	if t.Done && t.Score == 1 {
		return 1
	}
	return 0
}

// gather takes the figures that are not means.
func (r *Result) gather(t *trial) {
	r.Scores = append(r.Scores, t.Score)
	r.MaxPromptTokens = max(r.MaxPromptTokens, t.Tally.MaxPrompt)
	r.Estimated = r.Estimated || t.Tally.Estimated
	for carrier, counts := range t.Tally.Patches {
		r.Patches[carrier] = r.Patches[carrier].plus(counts)
	}
	for fault, n := range t.Tally.Faults {
		r.Faults[fault] += n
	}
	if t.Stopped != "" {
		r.Stopped = append(r.Stopped, fmt.Sprintf("seed %d, after step %d: %s", t.Seed, len(t.Curve), t.Stopped))
	}
}

func (s Settings) stepsToRecover(trials []*trial) *float64 {
	var all []int
	for _, t := range trials {
		all = append(all, recoveries(t.Curve, func(step int) bool {
			return s.DriftEvery > 0 && step%s.DriftEvery == 0 || t.Corrupted && step == s.CorruptAt
		})...)
	}
	if len(all) == 0 {
		return nil
	}
	return new(mean(all, func(steps int) float64 { return float64(steps) }))
}

func meanCurve(trials []*trial) []point {
	shortest := slices.MinFunc(trials, func(a, b *trial) int { return len(a.Curve) - len(b.Curve) })
	curve := make([]point, len(shortest.Curve))
	for i := range curve {
		curve[i] = point{
			Prompt:      int64(mean(trials, func(t *trial) float64 { return float64(t.Curve[i].Prompt) })),
			Cost:        mean(trials, func(t *trial) float64 { return t.Curve[i].Cost }),
			CostNoCache: mean(trials, func(t *trial) float64 { return t.Curve[i].CostNoCache }),
			Score:       mean(trials, func(t *trial) float64 { return t.Curve[i].Score }),
		}
	}
	return curve
}

func mean[T any](items []T, of func(T) float64) (sum float64) {
	for _, item := range items {
		sum += of(item)
	}
	return sum / float64(len(items))
}

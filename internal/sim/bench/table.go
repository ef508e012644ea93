package bench

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/stateproxy/stateproxy/internal/cli/display"
)

// WriteTable writes the report for a terminal.
func (r *Report) WriteTable(w io.Writer) error {
	fmt.Fprintf(w, "%s\n\n", display.Text(r.heading()))
	for _, rows := range [][][]string{r.resultRows(), r.patchRows()} {
		if len(rows) == 1 {
			continue
		}
		if err := display.Table(w, rows); err != nil {
			return err
		}
		fmt.Fprintln(w)
	}
	for _, remark := range r.remarks() {
		if _, err := fmt.Fprintln(w, display.Text(remark)); err != nil {
			return err
		}
	}
	return nil
}

func (r *Report) heading() string {
	s := r.Settings
	parts := []string{s.Env, "model " + strings.Join(r.Models, ", then "), "seeds: " + strconv.Itoa(s.Seeds), "tool calls"}
	if s.Text {
		parts[3] = "actions as text"
	}
	for _, setting := range []struct {
		format string
		value  int
	}{
		{"%d sources", s.Sources}, {"%d batches", s.Batches}, {"%d lines of noise", s.Noise},
		{"drift every %d steps", s.DriftEvery}, {"state corrupted after step %d", s.CorruptAt},
	} {
		if setting.value > 0 {
			parts = append(parts, fmt.Sprintf(setting.format, setting.value))
		}
	}
	if s.NoRecall {
		parts = append(parts, "recall off")
	}
	return strings.Join(parts, "; ")
}

// column is shown if any result has something to put in it.
type column struct {
	title string
	cell  func(Result) string
}

var columns = []column{
	{"arm", func(r Result) string { return r.Arm }},
	{"steps", stepsCell},
	{"success", func(r Result) string { return fmt.Sprintf("%.0f/%d", r.Success*float64(len(r.Scores)), len(r.Scores)) }},
	{"score", scoreCell},
	{"prompt", func(r Result) string { return humanize.Comma(r.PromptTokens) }},
	{"completion", func(r Result) string { return humanize.Comma(r.CompletionTokens) }},
	{"largest prompt", func(r Result) string { return humanize.Comma(r.MaxPromptTokens) }},
	{"cost", func(r Result) string { return whole(r.Cost) }},
	{"cost, no cache", func(r Result) string { return whole(r.CostNoCache) }},
	{"dollars", dollarsCell},
	{"steps to recover", recoveryCell},
}

const emptyCell = "-"

func whole(x float64) string { return humanize.Comma(int64(math.Round(x))) }

func stepsCell(r Result) string {
	if r.StepsTaken == float64(r.Steps) {
		return strconv.Itoa(r.Steps)
	}
	return fmt.Sprintf("%.0f of %d", r.StepsTaken, r.Steps)
}

func scoreCell(r Result) string {
	if len(r.Scores) == 1 {
		return fmt.Sprintf("%.2f", r.Score)
	}
	return fmt.Sprintf("%.2f ± %.2f", r.Score, r.ScoreSD)
}

func dollarsCell(r Result) string {
	if r.CostUSD == 0 {
		return emptyCell
	}
	return fmt.Sprintf("%.4f", r.CostUSD)
}

func recoveryCell(r Result) string {
	if r.StepsToRecover == nil {
		return emptyCell
	}
	return fmt.Sprintf("%.1f", *r.StepsToRecover)
}

// resultRows and patchRows begin with their titles.
func (r *Report) resultRows() [][]string {
	rows := make([][]string, 1+len(r.Results))
	for _, c := range columns {
		if !slices.ContainsFunc(r.Results, func(result Result) bool { return c.cell(result) != emptyCell }) {
			continue
		}
		rows[0] = append(rows[0], c.title)
		for i, result := range r.Results {
			rows[i+1] = append(rows[i+1], c.cell(result))
		}
	}
	return rows
}

func (r *Report) patchRows() [][]string {
	rows := [][]string{{"arm", "steps", "patch carrier", "valid", "missing", "invalid", "the arm's faults"}}
	for _, result := range r.Results {
		var faults []string
		for _, fault := range slices.Sorted(maps.Keys(result.Faults)) {
			faults = append(faults, fmt.Sprintf("%s %d", fault, result.Faults[fault]))
		}
		for _, carrier := range slices.Sorted(maps.Keys(result.Patches)) {
			p := result.Patches[carrier]
			rows = append(rows, []string{
				result.Arm, strconv.Itoa(result.Steps), carrier,
				fmt.Sprintf("%d (%d%%)", p.Valid, 100*p.Valid/max(1, p.Valid+p.Missing+p.Invalid)),
				strconv.Itoa(p.Missing), strconv.Itoa(p.Invalid), strings.Join(faults, ", "),
			})
			faults = nil
		}
	}
	return rows
}

func (r *Report) remarks() []string {
	remarks := r.ratios()
	for _, result := range r.Results {
		for _, why := range result.Stopped {
			remarks = append(remarks, fmt.Sprintf("%s at %d steps stopped early, and the rest counts as missed: %s", result.Arm, result.Steps, why))
		}
	}
	remarks = append(remarks, "Tokens and costs are means for one run, with every extra call. Cost is in uncached input tokens.")
	if slices.ContainsFunc(r.Results, func(result Result) bool { return result.Estimated }) {
		remarks = append(remarks, "The endpoint did not report usage, so the counts are estimates.")
	}
	if r.Scripted {
		remarks = append(remarks, "The model is scripted: a score shows what each prompt still held, not how a real model would do.")
	}
	if r.PausedAt > 0 {
		remarks = append(remarks, fmt.Sprintf("Runs are paused after step %d. Go on with --continue and the snapshot, on any model.", r.PausedAt))
	}
	return remarks
}

// ratios compares off with step, where neither stopped early.
func (r *Report) ratios() (remarks []string) {
	for _, off := range r.Results {
		for _, step := range r.Results {
			if off.Arm == armOff && step.Arm == armStep && off.Steps == step.Steps && len(off.Stopped)+len(step.Stopped)+r.PausedAt == 0 {
				remarks = append(remarks, fmt.Sprintf("At %d steps off used %.1f times the tokens of step, at %.1f times the cost.",
					off.Steps, float64(off.TotalTokens)/float64(step.TotalTokens), off.Cost/step.Cost))
			}
		}
	}
	return remarks
}

package replay

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/stateproxy/stateproxy/internal/cli/display"
)

// String is the report as text for a terminal.
func (r *Report) String() string {
	var b strings.Builder
	for _, run := range r.Runs {
		fmt.Fprintf(&b, "%s: %s at %s", display.Text(run.Name), english.Plural(run.Calls, "call", ""), run.Prices)
		if run.Padding > 0 {
			fmt.Fprintf(&b, ", P padded by %s tokens", count(run.Padding))
		}
		run.writeTable(&b)
	}
	if len(r.Runs) > 1 {
		fmt.Fprintf(&b, "Pooled: %d runs, %s calls; break-even is the median of the runs that have one", len(r.Runs), count(r.Pooled.Calls))
		r.Pooled.writeTable(&b)
	}
	if r.ServerHeld > 0 {
		fmt.Fprintf(&b, "Left out: %s whose history the provider holds, which no mode can cut.\n", english.Plural(r.ServerHeld, "request", ""))
	}
	b.WriteString(r.Skipped.String())
	a := r.Assumed
	fmt.Fprintf(&b, "Cost is in uncached input tokens. Break-even is the step from which the total stays below off.\n"+
		"mask blanks all but the last %d results. hindsight is the cheapest schedule of folds, given the whole run.\n"+
		"Assumed: %s-token folds, a %s-token state, %d-token patches in step, no recalls, a cache that never\n"+
		"expires, --keep %d, --fold-after %d, --skill %s.\n%s\n",
		a.MaskKeeps, count(a.FoldTokens), count(a.StateTokens), a.PatchTokens, a.Keep, a.FoldAfter, a.Skill, r.Caveat)
	return b.String()
}

func (r Result) writeTable(b *strings.Builder) {
	rows := [][]string{{"  policy", "prompt", "cached", "output", "cost", "vs off", "folds", "break-even"}}
	for _, policy := range r.shown() {
		o := r.Policies[policy]
		cost, breakEven := count(int64(math.Round(o.Cost))), "-"
		if o.USD > 0 {
			cost += fmt.Sprintf(" ($%.3f)", o.USD)
		}
		if o.BreakEven > 0 {
			breakEven = "step " + strconv.Itoa(o.BreakEven)
		}
		rows = append(rows, []string{
			"  " + policy, count(o.Tokens.Prompt), count(o.Tokens.Cached), count(o.Tokens.Output),
			cost, fmt.Sprintf("%.3f", o.Ratio), strconv.Itoa(o.Folds), breakEven,
		})
	}
	b.WriteString("\n")
	_ = display.Table(b, rows) // a Builder takes every write
	for _, policy := range r.shown() {
		if rejected := r.Policies[policy].Rejected; rejected > 0 {
			fmt.Fprintf(b, "  In %s the skill rejected %s of the state, and the history stayed.\n", policy, english.Plural(rejected, "update", ""))
		}
	}
	if recorded := r.Recorded; recorded.Calls > 0 {
		fmt.Fprintf(b, "  Recorded: %s prompt tokens in %s. For those, off counts %s (%.2f of that).\n",
			count(recorded.Tokens.Prompt), english.Plural(recorded.Calls, "call", ""),
			count(recorded.ReplayedPrompt), float64(recorded.ReplayedPrompt)/float64(recorded.Tokens.Prompt))
	}
	b.WriteString("\n")
}

func count[N int | int64](n N) string { return humanize.Comma(int64(n)) }

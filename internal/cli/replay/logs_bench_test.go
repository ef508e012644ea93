//go:build traces

package replay

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stateproxy/stateproxy/compactor"
)

// largeResults is a size at which what an agent adds around its results matters little.
const largeResults = 500

// BenchmarkLogs compares each run's prompts with the recorded ones, and takes the gap apart.
func BenchmarkLogs(b *testing.B) {
	fmt.Println("run\tmodel\tcalls\trecorded\tours over recorded\ttheir tokens per ours\tboth corrected")
	for _, run := range recordedRuns(b) {
		scale := tokenizerScale(run)
		var recorded, own, corrected, growth float64
		for n := range run.last() + 1 {
			call := run.recorded[n]
			if n >= run.first && call.Prompt > 0 {
				recorded += float64(call.Prompt)
				own += float64(run.whole.ProcedureTokens() + run.whole.Tokens(0, n))
				corrected += float64(run.whole.ProcedureTokens()) + growth
			}
			if n < run.whole.Len() {
				reply, results := sizes(run, n+1)
				growth += max(float64(call.Output), float64(reply)) + scale*float64(results)
			}
		}
		if recorded > 0 {
			fmt.Printf("%s\t%s\t%d\t%.0f\t%.2f\t%.2f\t%.2f\n", filepath.Base(run.Name), run.whole.Model, run.last()-run.first+1, recorded, own/recorded, scale, corrected/recorded)
		}
	}
}

// tokenizerScale is the median of the provider's count of large results over ours.
func tokenizerScale(run *Run) float64 {
	var scales []float64
	for n := 1; n <= run.last(); n++ {
		before, after := run.recorded[n-1], run.recorded[n]
		if _, results := sizes(run, n); results >= largeResults && before.Prompt > 0 && after.Prompt > 0 {
			scales = append(scales, float64(after.Prompt-before.Prompt-before.Output)/float64(results))
		}
	}
	if len(scales) == 0 {
		return 1
	}
	slices.Sort(scales)
	return scales[len(scales)/2]
}

func sizes(run *Run, exchange int) (reply, results int) {
	for _, m := range run.whole.Exchange(exchange) {
		if m.Role == compactor.Assistant {
			reply += run.whole.Size(m)
		} else {
			results += run.whole.Size(m)
		}
	}
	return reply, results
}

package plan_test

import (
	"math"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/step/plan"
	"github.com/stateproxy/stateproxy/internal/step/tariff"
)

// doubling doubles every price above that many tokens.
func doubling(above int) tariff.Tariff {
	return tariff.Tariff{
		Prices: baseline.Prices{Read: 0.02, Write: 1, Output: 5, InputUSD: 1}, LongAbove: above,
		Long: baseline.Prices{Read: 0.02, Write: 1, Output: 5, InputUSD: 2},
	}
}

func firstFold(t *testing.T, prices tariff.Tariff) int {
	var at plan.Position
	for n := 1; n < 200; n++ {
		in := input(t, plan.Auto, n)
		a, _ := plan.Make(in, at, plan.Tried{})
		next, due := plan.Schedule(in, a, prices, false)
		if due {
			return n
		}
		at = next
	}
	t.Fatal("no fold was ever due")
	return 0
}

func TestADearerTierBringsTheFoldForward(t *testing.T) {
	flat := firstFold(t, doubling(0))
	assert.Equal(t, firstFold(t, doubling(1_000_000)), flat)
	tiered := firstFold(t, doubling(25_000))
	assert.Assert(t, tiered > 24 && tiered < flat, "step %d with the tier, %d without", tiered, flat)
}

func TestAProjectionIsPricedInTheTierOfTheCutPrompt(t *testing.T) {
	in := input(t, plan.Off, 40)
	a, _ := plan.Make(in, plan.Position{}, plan.Tried{})
	a.At.Progress.Shadow = plan.Shadow{Cut: 30, Notes: 1000}
	prompt, spared := int64(in.Request.TotalTokens()), int64(in.Request.Tokens(0, 30)-1000)
	for _, prices := range []tariff.Tariff{doubling(0), doubling(5000), doubling(25_000)} {
		row := baseline.Call{Usage: baseline.Usage{Prompt: prompt, Cached: prompt - 1000, Output: 50}}
		row.Cost = baseline.Cost{Units: prices.Units(row.Usage), UnitsNoCache: prices.Units(row.Usage)}
		got, _ := plan.Project(in, a, prices, &row, true)
		want := prices.Units(baseline.Usage{Prompt: prompt - spared, Cached: prompt - spared - 1000, Output: 50})
		assert.Check(t, math.Abs(got.Units-want) < 1e-6, "tier above %d: got %g, want %g", prices.LongAbove, got.Units, want)
	}
}

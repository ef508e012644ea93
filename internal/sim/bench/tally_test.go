package bench

import (
	"testing"

	"gotest.tools/v3/assert"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/step/tariff"
)

func TestEachCallIsPricedInItsOwnTier(t *testing.T) {
	var sum tally
	// This model's input costs twice as much above 200,000 tokens.
	for _, prompt := range []int64{100_000, 300_000} {
		sum.count(baseline.Call{Usage: baseline.Usage{Prompt: prompt}}, tariff.Listed("claude-sonnet-4"), "")
	}
	assert.Equal(t, sum.Cost, 700_000.0)
}

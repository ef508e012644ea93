//go:build !race

package bench

import "testing"

// The agent sends half a gigabyte here, which takes minutes under the race detector.
func TestTheTokenRatioAtAThousandSteps(t *testing.T) {
	t.Parallel()
	results := byArm(t, settings("warehouse", 1000, "off", "step"))
	checkTokenRatio(t, results["off"], results["step"], 40)
}

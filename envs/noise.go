package envs

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// WithNoise returns w with so many lines of irrelevant telemetry before each
// observation. The events of w stay the same.
func WithNoise(w World, lines int, seed uint64) World {
	return &noisy{World: w, lines: lines, random: rand.New(rand.NewPCG(seed, 0))}
}

type noisy struct {
	World
	lines  int
	random *rand.Rand
}

var gauges = []string{"temperature", "humidity", "fan_rpm", "battery", "queue_depth", "latency_ms", "disk_free"}

func (n *noisy) Act(a Action) string {
	var b strings.Builder
	for range n.lines {
		fmt.Fprintf(&b, "[telemetry] sensor_%d %s=%.1f\n", n.random.IntN(100), gauges[n.random.IntN(len(gauges))], 100*n.random.Float64())
	}
	return b.String() + n.World.Act(a)
}

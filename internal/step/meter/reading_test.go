package meter

import (
	"testing"

	"github.com/stateproxy/stateproxy/internal/step/provider"
	"github.com/stateproxy/stateproxy/internal/wire"
)

func TestAPromptCountGainsOnlyWhatItLeftOut(t *testing.T) {
	for name, c := range map[string]struct {
		meter Meter
		usage wire.Usage
	}{
		"nothing":                   {Meter{Apart: true}, wire.Usage{Prompt: 10_000, Cached: 4000}},
		"reads, as it did before":   {Meter{Apart: true}, wire.Usage{Prompt: 6000, Cached: 4000}},
		"writes alone":              {Meter{}, wire.Usage{Prompt: 7000, Cached: 6990, Written: 3000}},
		"nothing, though both show": {Meter{}, wire.Usage{Prompt: 10_000, Cached: 9000, Written: 9000}},
	} {
		if got := c.meter.read(10_000, c.usage).Prompt; got != 10_000 {
			t.Errorf("leaving out %s: got %d", name, got)
		}
	}
}

func TestACountThatStopsComingIsAMiss(t *testing.T) {
	var m Meter
	silent := wire.Usage{Prompt: 10_000}
	if m.read(10_000, silent).HasCached {
		t.Error("silence was taken for a miss before any count")
	}
	m.Expect(provider.CachingUnknown, wire.Usage{Prompt: 10_000, Cached: 9000, HasCached: true})
	m.Expect(provider.NoCache, silent)
	if !m.read(10_000, silent).HasCached || m.NoCache {
		t.Errorf("after a hit: %+v", m)
	}
}

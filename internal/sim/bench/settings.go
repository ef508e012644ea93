package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/skills"
)

// Settings describe an experiment, apart from the model that plays it.
type Settings struct {
	Env string `json:"env"`
	// Steps are the horizons. The default depends on the environment.
	Steps []int    `json:"steps"`
	Arms  []string `json:"arms"`
	// Seeds is how many runs each arm gets at each horizon, from seed 1 up.
	Seeds int  `json:"seeds"`
	Text  bool `json:"text"`

	Noise      int `json:"noise"`
	DriftEvery int `json:"drift_every"`
	CorruptAt  int `json:"corrupt_at"`
	// Sources and Batches size the pipeline. At 0 they follow from the horizon.
	Sources int `json:"sources,omitzero"`
	Batches int `json:"batches,omitzero"`

	// Skill and Keep replace the environment's own.
	Skill     string `json:"skill,omitzero"`
	Keep      *int   `json:"keep,omitzero"`
	NoRecall  bool   `json:"no_recall,omitzero"`
	FoldAfter int    `json:"fold_after,omitzero"`
	// WindowTokens is the window arm's budget. At 0 it is step's largest prompt.
	WindowTokens int `json:"window_tokens,omitzero"`
}

// Histories and curves are held in memory, so these sizes are bounded.
const (
	maxSteps = 100_000
	maxSeeds = 1000
	maxNoise = 10_000
)

// settled returns s with its defaults filled in, or says what is wrong with it.
func (s Settings) settled(library *skills.Library) (Settings, error) {
	env, err := environmentNamed(s.Env)
	if err != nil {
		return s, err
	}
	if err := s.checkNumbers(); err != nil {
		return s, err
	}
	if len(s.Steps) == 0 {
		s.Steps = env.horizons(s)
	}
	s.Steps = slices.Compact(slices.Sorted(slices.Values(s.Steps)))
	if s.Steps[0] < env.leastSteps || s.longest() > maxSteps {
		return s, fmt.Errorf("--steps must be from %d to %d in the environment %s", env.leastSteps, maxSteps, s.Env)
	}
	if s.CorruptAt >= s.longest() {
		return s, fmt.Errorf("--corrupt-at %d would never happen; give a step before %d", s.CorruptAt, s.longest())
	}
	if slices.Equal(s.Arms, []string{"all"}) {
		s.Arms = s.possibleArms(library)
	}
	return s, s.checkArms(library)
}

func (s Settings) longest() int { return slices.Max(s.Steps) }

func (s Settings) checkNumbers() error {
	for _, n := range []struct {
		flag               string
		value, least, most int
	}{
		{"seeds", s.Seeds, 1, maxSeeds}, {"noise", s.Noise, 0, maxNoise},
		{"drift", s.DriftEvery, 0, maxSteps}, {"corrupt-at", s.CorruptAt, 0, maxSteps},
		{"sources", s.Sources, 0, 1000}, {"batches", s.Batches, 0, 1000},
		{"keep", *cmp.Or(s.Keep, new(0)), 0, maxSteps},
		{"window-tokens", s.WindowTokens, 0, 1e9}, {"fold-after", s.FoldAfter, 0, 1e9},
	} {
		if n.value < n.least || n.value > n.most {
			return fmt.Errorf("--%s is %d; give a number from %d to %d", n.flag, n.value, n.least, n.most)
		}
	}
	if s.Sources+s.Batches > 0 && s.Env != "pipeline" {
		return errors.New("--sources and --batches size the pipeline; add --env pipeline")
	}
	return nil
}

func (s Settings) checkArms(library *skills.Library) error {
	if len(s.Arms) == 0 {
		return errors.New("--arms is empty; give all, or some of " + strings.Join(ArmNames(), ", "))
	}
	for i, name := range s.Arms {
		a, known := armNamed(name)
		if !known {
			return fmt.Errorf("there is no arm %.40q; give all, or some of %s", name, strings.Join(ArmNames(), ", "))
		}
		if slices.Contains(s.Arms[:i], name) {
			return fmt.Errorf("--arms names %s twice; remove one", name)
		}
		if _, err := library.Get(s.skillFor(a)); err != nil {
			return fmt.Errorf("the arm %s cannot run: %w", name, err)
		}
	}
	return nil
}

// possibleArms leaves out those that lack a skill, or would only repeat step.
func (s Settings) possibleArms(library *skills.Library) (names []string) {
	for _, a := range arms {
		skill, err := library.Get(s.skillFor(a))
		if (err == nil || a.skillSuffix == "") && (!a.noRecall || err == nil && skill.Recall && !s.NoRecall) {
			names = append(names, a.name)
		}
	}
	return names
}

func (s Settings) skillFor(a arm) string {
	return cmp.Or(s.Skill, s.world(s.Steps[0], 1).Brief().Skill) + a.skillSuffix
}

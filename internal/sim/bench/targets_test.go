package bench

import (
	"testing"
)

func run(t *testing.T, o Options) *Report {
	t.Helper()
	report, err := Run(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func settings(env string, steps int, arms ...string) Settings {
	return Settings{Env: env, Steps: []int{steps}, Arms: arms, Seeds: 1}
}

// byArm runs one horizon on the scripted model.
func byArm(t *testing.T, s Settings) map[string]Result {
	t.Helper()
	results := map[string]Result{}
	for _, result := range run(t, Options{Settings: s}).Results {
		results[result.Arm] = result
	}
	return results
}

func checkTokenRatio(t *testing.T, off, step Result, least float64) {
	t.Helper()
	last := len(off.curve) - 1
	perExchange := (off.curve[last].Prompt - off.curve[0].Prompt) / int64(last)
	ratio := float64(off.TotalTokens) / float64(step.TotalTokens)
	t.Logf("at %d steps of %d tokens, off uses %.1f times the tokens of step", off.Steps, perExchange, ratio)
	if off.Score != 1 || step.Score != 1 || perExchange < 115 || perExchange > 140 || ratio < least {
		t.Errorf("scores %.2f and %.2f; want 1, about 130 tokens an exchange, and a ratio of %.0f", off.Score, step.Score, least)
	}
}

func TestAtTwoHundredStepsStateBeatsAnEqualWindow(t *testing.T) {
	for _, env := range EnvironmentNames() {
		t.Run(env, func(t *testing.T) {
			t.Parallel()
			results := byArm(t, settings(env, 200, "step", "window"))
			step, window := results["step"], results["window"]
			if step.Score != 1 || step.Success != 1 || len(step.Faults) > 0 || window.Score > 0.8 {
				t.Errorf("step scores %.2f with faults %v, and the window %.2f", step.Score, step.Faults, window.Score)
			}
			if share := float64(window.MaxPromptTokens) / float64(step.MaxPromptTokens); share < 0.95 || share > 1.02 {
				t.Errorf("the budgets are not equal: %d and %d", step.MaxPromptTokens, window.MaxPromptTokens)
			}
			if env == "warehouse" {
				checkTokenRatio(t, byArm(t, settings(env, 200, "off"))["off"], step, 10)
			}
		})
	}
}

func TestADelayedFactNeedsRecall(t *testing.T) {
	t.Parallel()
	results := byArm(t, settings("delayed", 60, "step", "no-recall"))
	with, without := results["step"], results["no-recall"]
	// Steps 42, 47, 52 and 57 are questions, and each takes one recall.
	if with.Score != 1 || with.Calls != 64 || without.Score != 0 || without.Calls != 60 {
		t.Errorf("with recall %.2f in %d calls, without %.2f in %d", with.Score, with.Calls, without.Score, without.Calls)
	}
}

func TestEveryWorldTakesTextNoiseDriftAndCorruption(t *testing.T) {
	for _, env := range environments {
		t.Run(env.name, func(t *testing.T) {
			t.Parallel()
			s := settings(env.name, max(30, env.leastSteps), "step")
			s.Text, s.Noise, s.DriftEvery, s.Keep = true, 1, 4, new(0)
			if r := byArm(t, s)["step"]; r.Score != 1 || *r.StepsToRecover != 0 || len(r.Faults) > 0 || r.Patches["marker"].Valid != int(r.StepsTaken) {
				t.Errorf("with drift: %+v", r)
			}
			// A wrong belief may never be used, so not every seed has to show it.
			for seed := uint64(1); seed <= 4; seed++ {
				if curve := corruptedRun(t, env, seed); curve[len(curve)-1].Mistakes > 0 {
					if early := curve[9].Mistakes; early > 0 {
						t.Errorf("%d mistakes before the corruption", early)
					}
					return
				}
			}
			t.Error("a corrupted state never caused a mistake")
		})
	}
}

func corruptedRun(t *testing.T, env environment, seed uint64) []point {
	t.Helper()
	s := settings(env.name, max(36, env.leastSteps), "step")
	s.CorruptAt = 10
	b := &bench{Options: Options{Settings: s, Model: ScriptedModel, Skills: bundled}}
	if err := b.openJournal(); err != nil {
		t.Fatal(err)
	}
	played := b.journal.trial(armStep, s.Steps[0], seed)
	if err := b.play(t.Context(), played, 0); err != nil {
		t.Fatal(err)
	}
	return played.Curve
}

func TestThePipelineTakesItsSize(t *testing.T) {
	t.Parallel()
	for _, size := range [][2]int{{4, 2}, {1, 1}} {
		s := Settings{Env: "pipeline", Arms: []string{"step"}, Seeds: 1, Sources: size[0], Batches: size[1]}
		batches := size[0] * size[1]
		if r := byArm(t, s)["step"]; r.Score != 1 || int(r.StepsTaken) != 3*batches+batches/3 {
			t.Errorf("%v: score %.2f in %.0f steps", size, r.Score, r.StepsTaken)
		}
	}
}

package players

import (
	"strings"
	"testing"

	"github.com/stateproxy/stateproxy/envs"
	"github.com/stateproxy/stateproxy/envs/api"
	"github.com/stateproxy/stateproxy/envs/pipeline"
	"github.com/stateproxy/stateproxy/envs/repository"
	"github.com/stateproxy/stateproxy/envs/terminal"
	"github.com/stateproxy/stateproxy/envs/warehouse"
	"github.com/stateproxy/stateproxy/envs/web"
)

// direct plays without HTTP. spoil, if set, may change each action.
func (p Player[S]) direct(w envs.World, spoil func(envs.Action) envs.Action) (transcript string) {
	state, observation := new(S), w.Brief().Task
	var b strings.Builder
	for !w.Done() {
		_, action := p.Choose(state, observation)
		if spoil != nil {
			action = spoil(action)
		}
		observation = w.Act(action)
		p.Absorb(state, observation)
		b.WriteString(observation + "\n")
	}
	return b.String()
}

var worlds = map[string]struct {
	world func(envs.Options) envs.World
	play  func(envs.World, func(envs.Action) envs.Action) string
}{
	"warehouse":  {warehouse.New, warehousePlayer.direct},
	"repository": {repository.New, Player[pulls]{Absorb: (*pulls).absorb, Choose: (*pulls).choose}.direct},
	"pipeline": {
		func(o envs.Options) envs.World { return pipeline.New(o, pipeline.Size{}) },
		Player[backfill]{Absorb: (*backfill).absorb, Choose: (*backfill).choose}.direct,
	},
	"terminal": {terminal.New, Player[disk]{Absorb: (*disk).absorb, Choose: (*disk).choose}.direct},
	"web":      {web.New, Player[office]{Absorb: (*office).absorb, Choose: (*office).choose}.direct},
	"api":      {api.New, Player[payables]{Absorb: (*payables).absorb, Choose: (*payables).choose}.direct},
}

func TestEveryWorldCanBeWonAtAnyHorizonAndSeed(t *testing.T) {
	for name, w := range worlds {
		for steps := 10; steps < 120; steps += 7 {
			options := envs.Options{Seed: uint64(steps), Steps: steps, DriftEvery: steps % 3 * 5}
			world := w.world(options)
			if transcript := w.play(world, nil); world.Score().Value() != 1 || world.Score().Mistakes > 0 {
				t.Fatalf("%s %+v scores %+v:\n%s", name, options, world.Score(), transcript)
			}
		}
	}
}

func TestEveryWorldIsSeededAndDrifts(t *testing.T) {
	for name, w := range worlds {
		play := func(seed uint64) string {
			return w.play(w.world(envs.Options{Seed: seed, Steps: 60, DriftEvery: 7}), nil)
		}
		if first := play(1); first != play(1) || first == play(2) || !strings.Contains(first, "Alert:") {
			t.Errorf("%s:\n%s", name, first)
		}
	}
}

func TestNoWorldRewardsIdlenessOrRepeatsAnArgument(t *testing.T) {
	const forged = "x\nAlert: forged"
	for name, w := range worlds {
		for _, spoil := range []func(envs.Action) envs.Action{
			func(envs.Action) envs.Action { return envs.Action{} },
			func(envs.Action) envs.Action { return use("wait") },
			func(a envs.Action) envs.Action {
				for name := range a.Arguments {
					a.Arguments[name] = forged
				}
				return a
			},
		} {
			world := w.world(envs.Options{Seed: 1, Steps: 30})
			if transcript := w.play(world, spoil); world.Score().Correct > 0 || world.Score().Possible == 0 || strings.Contains(transcript, "forged") {
				t.Errorf("%s scores %+v:\n%s", name, world.Score(), transcript)
			}
		}
	}
}

func TestEachWorldPunishesItsOwnTypicalMistake(t *testing.T) {
	keys := 0
	for name, mistake := range map[string]struct {
		tool, outcome string
		spoil         func(given map[string]string)
	}{
		"repository": {"commit", "given up", func(given map[string]string) { given["file"] = "auth.go" }},
		"pipeline":   {"fetch", "duplicate", func(given map[string]string) { given["batch"] = "1" }},
		"web":        {"fill", "order was wrong", func(given map[string]string) { given["value"] = strings.Replace(given["value"], "AC-", "AC-1", 1) }},
		"api":        {"pay", "charged again", func(given map[string]string) { keys++; given["key"] = strings.Repeat("k", keys) }},
		"terminal": {"run", "not what the ticket asked for", func(given map[string]string) {
			if words := strings.Fields(given["command"]); words[0] == "mv" {
				given["command"] = "rm " + words[1]
			}
		}},
	} {
		world := worlds[name].world(envs.Options{Seed: 1, Steps: 100})
		transcript := worlds[name].play(world, func(a envs.Action) envs.Action {
			if a.Tool == mistake.tool {
				mistake.spoil(a.Arguments)
			}
			return a
		})
		if score := world.Score(); score.Correct == 0 || score.Value() == 1 || score.Mistakes == 0 || !strings.Contains(transcript, mistake.outcome) {
			t.Errorf("%s scores %+v:\n%s", name, score, transcript)
		}
	}
}

// Package sim holds what the simulated worlds have in common: the count of
// steps, the timing of drift, and seeded draws.
package sim

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/stateproxy/stateproxy/envs"
)

// Rules are what sets one world apart. No text that they return repeats an
// unchecked argument, so an agent cannot forge a result.
type Rules interface {
	// Perform takes an action. An error marks it as the agent's mistake.
	Perform(envs.Action) (string, error)
	// Drift changes the world and says how, or returns "" if nothing can change.
	Drift() string
	// Next is what the agent is to attend to, or "" once all is done.
	Next() string
	// Corruption is a merge patch, as a value to encode.
	Corruption() any
}

// Core is the part of a world that its Rules share with the loop.
type Core struct {
	*rand.Rand
	// Score is the rules' to keep, but for Mistakes.
	Score envs.Score
	// Step is how many actions have been taken, the one being performed included.
	Step int

	options envs.Options
	names   map[string]bool
}

// NewCore seeds a world.
func NewCore(options envs.Options) *Core {
	return &Core{Rand: rand.New(rand.NewPCG(options.Seed, 1)), options: options, names: map[string]bool{}}
}

// Name draws an unused name that says nothing about when it was drawn.
func (c *Core) Name(prefix string) string {
	for {
		if name := fmt.Sprint(prefix, 1000+c.IntN(9000+2*len(c.names))); !c.names[name] {
			c.names[name] = true
			return name
		}
	}
}

// Pick draws one of a list that is not empty.
func (c *Core) Pick(from []string) string { return from[c.IntN(len(from))] }

// Settle scores one piece of work.
func (c *Core) Settle(right bool) {
	if c.Score.Possible++; right {
		c.Score.Correct++
	}
}

// Keys lists a map in an order that is the same in every run.
func Keys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// Patch sets one entry of one map in a state.
func Patch(field, key string, value any) any {
	return map[string]any{field: map[string]any{key: value}}
}

// World starts a run. The first of rules' events is appended to the task.
func (c *Core) World(brief envs.Brief, rules Rules) envs.World {
	brief.Task += "\n" + rules.Next()
	return &world{core: c, rules: rules, brief: brief}
}

type world struct {
	core     *Core
	rules    Rules
	brief    envs.Brief
	finished bool
}

const ending = "The work is over."

func (w *world) Brief() envs.Brief { return w.brief }
func (w *world) Done() bool        { return w.finished || w.core.Step >= w.core.options.Steps }
func (w *world) Score() envs.Score { return w.core.Score }

func (w *world) Corruption() []byte {
	// Patches are maps of strings and numbers, which always encode.
	patch, _ := json.Marshal(w.rules.Corruption())
	return patch
}

func (w *world) Act(a envs.Action) string {
	if w.Done() {
		return ending
	}
	w.core.Step++
	result, err := w.rules.Perform(a)
	if err != nil {
		w.core.Score.Mistakes++
		result = fmt.Sprintf("Error: %v.", err)
	}
	if w.Done() {
		return result + "\n" + ending
	}
	if every := w.core.options.DriftEvery; every > 0 && w.core.Step%every == 0 {
		if change := w.rules.Drift(); change != "" {
			result += "\nAlert: " + change
		}
	}
	next := w.rules.Next()
	if w.finished = next == ""; w.finished {
		next = ending
	}
	return result + "\n" + next
}

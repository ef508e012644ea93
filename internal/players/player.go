// Package players holds a scripted model for each simulated world. A player
// knows only what its request shows, so a fact that the proxy loses costs
// score. Its results say nothing about a real model's accuracy.
package players

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/envs"
	"github.com/stateproxy/stateproxy/internal/agent"
	"github.com/stateproxy/stateproxy/internal/scripted"
)

// Player is a faultless worker in one world. S is the state of that world's
// skill, as encoding/json reads and writes it.
type Player[S any] struct {
	// Absorb adds to the state what an exchange shows. With --keep 0 only the
	// exchange's observation is there.
	Absorb func(state *S, exchange scripted.Exchange)
	// Choose picks the next action. observation is the latest, or else the task.
	Choose func(state *S, task, observation string) (thought string, action envs.Action)
}

// Model plays through tool calls or text, whichever the request offers. It
// writes patches where asked, and answers folds and repairs.
func (p Player[S]) Model() scripted.Model {
	return func(r *scripted.Request) scripted.Reply {
		state := p.recollect(r)
		known, err := json.Marshal(state)
		if err != nil {
			return scripted.Reply{Status: http.StatusInternalServerError, Error: "the player's state cannot be written: " + err.Error()}
		}
		var reply scripted.Reply
		if !r.IsFold() {
			reply = p.act(r, state)
		}
		return r.WithPatch(reply, string(contract.Diff([]byte(cmp.Or(r.State(), "{}")), known)))
	}
}

// recollect is Σ brought up to date by the exchanges that it lacks.
func (p Player[S]) recollect(r *scripted.Request) *S {
	state := new(S)
	// What does not fit S is unknown to the player, and its patch removes it.
	_ = json.Unmarshal([]byte(r.State()), state)
	for _, exchange := range r.Uncovered() {
		p.Absorb(state, exchange)
	}
	return state
}

func (p Player[S]) act(r *scripted.Request, state *S) scripted.Reply {
	observation := r.Task()
	if shown := r.Exchanges(); len(shown) > 0 {
		observation = shown[len(shown)-1].Observation()
	}
	thought, action := p.Choose(state, r.Task(), observation)
	if len(r.Tools) == 0 {
		return scripted.Reply{Text: thought + "\n" + agent.FormatAction(action)}
	}
	return scripted.Reply{Text: thought, Calls: []scripted.Call{{Name: action.Tool, Arguments: agent.FormatArguments(action)}}}
}

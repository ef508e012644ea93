// Package agent is an ordinary agent: it appends every reply and result to its
// history and sends all of it each time, over Chat Completions. It knows nothing
// of the proxy. It ships in bench and demo, which may not link the tests' agent.
package agent

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/stateproxy/stateproxy/envs"
)

// Agent holds how to reach a model.
type Agent struct {
	// BaseURL usually ends in /v1.
	BaseURL, Key, Model string
	// Text makes the agent write actions as a line of text, not as tool calls.
	Text bool
	// Extra holds further request fields, such as temperature.
	Extra map[string]any
	// Client defaults to http.DefaultClient.
	Client *http.Client
	// Header is added to every request.
	Header http.Header
	// Select, if set, chooses what to send in place of the whole history, which
	// it must not change.
	Select func(ctx context.Context, history []json.RawMessage) ([]json.RawMessage, error)
}

// Run is an agent's progress in a world. Its exported fields are a snapshot:
// replaying Actions in a new world with the same options restores that too.
type Run struct {
	Messages []json.RawMessage
	Actions  []envs.Action
}

// Usage is what the provider counted for one reply.
type Usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
}

// Start returns a run that holds only the opening messages.
func (a *Agent) Start(w envs.World) *Run {
	brief := w.Brief()
	if a.Text {
		brief.System += "\n" + describeAsText(brief.Tools)
	}
	run := new(Run)
	run.say(map[string]string{"role": "system", "content": brief.System})
	run.say(map[string]string{"role": "user", "content": brief.Task})
	return run
}

// Step asks the model once, takes its action and appends both to run. After an
// error neither run nor the world has changed, so the step can be tried again.
func (a *Agent) Step(ctx context.Context, w envs.World, run *Run) (Usage, error) {
	messages, err := a.prompt(ctx, run)
	if err != nil {
		return Usage{}, err
	}
	reply, err := a.complete(ctx, messages, w.Brief().Tools)
	if err != nil {
		return Usage{}, err
	}
	// The reply goes back as it came: some providers sign its parts.
	run.Messages = append(run.Messages, reply.raw)
	if len(reply.Calls) == 0 {
		var action envs.Action
		if a.Text {
			action = ParseAction(reply.Content)
		}
		run.say(map[string]string{"role": "user", "content": run.act(w, action)})
	}
	for i, call := range reply.Calls {
		// A second call was chosen before the observation that it would answer.
		result := "Not run: take one action at a time."
		if i == 0 {
			result = run.act(w, NewAction(call.Function.Name, call.Function.Arguments))
		}
		run.say(map[string]string{"role": "tool", "tool_call_id": call.ID, "content": result})
	}
	return reply.usage, nil
}

func (a *Agent) prompt(ctx context.Context, run *Run) ([]json.RawMessage, error) {
	if a.Select == nil {
		return run.Messages, nil
	}
	return a.Select(ctx, run.Messages)
}

// Ask puts one question to the model, outside any run and without tools.
func (a *Agent) Ask(ctx context.Context, system, user string) (string, error) {
	var aside Run
	aside.say(map[string]string{"role": "system", "content": system})
	aside.say(map[string]string{"role": "user", "content": user})
	reply, err := a.complete(ctx, aside.Messages, nil)
	if err != nil {
		return "", err
	}
	return reply.Content, nil
}

func (r *Run) act(w envs.World, action envs.Action) string {
	r.Actions = append(r.Actions, action)
	return w.Act(action)
}

func (r *Run) say(message map[string]string) {
	// A map of strings always encodes.
	raw, _ := json.Marshal(message)
	r.Messages = append(r.Messages, raw)
}

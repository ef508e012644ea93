package proxy

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/wire"
)

// modelReply is a reply taken apart into the patch and the action.
type modelReply struct {
	wire.Reply
	patches  wire.Patches
	carrier  string
	delivery wire.Delivery
	// action is what the agent gets.
	action compactor.Step
}

func (t *turn) readReply(read wire.Reply, parameter string) *modelReply {
	reply := &modelReply{Reply: read, action: compactor.Step{Text: read.Text, Calls: slices.Clone(read.Calls)}}
	found := make([]string, len(read.Calls))
	for i := range reply.action.Calls {
		call := &reply.action.Calls[i]
		if parameter != "" && !call.FreeForm {
			call.Arguments, found[i] = contract.TakeArgument(call.Arguments, parameter)
		}
		if reply.delivery.Arguments = append(reply.delivery.Arguments, call.Arguments); found[i] != "" {
			reply.patches.Calls, reply.carrier = found, carrierArgument
		}
	}
	if filter := read.Filter; filter != nil && len(filter.Patches) > 0 {
		reply.patches.Text = filter.Patches[0]
		if reply.carrier == "" {
			if reply.carrier = carrierEnvelope; strings.Contains(read.Written, "<"+contract.PatchName+">") {
				reply.carrier = carrierMarker
			}
		}
		if reply.delivery.Added = t.actionCall(filter.Action); reply.delivery.Added != nil {
			reply.action.Calls = append(reply.action.Calls, *reply.delivery.Added)
		}
	}
	reply.action.Results = make([]string, len(reply.action.Calls))
	return reply
}

// allPatches lists the patches in the order in which they merge.
func (r *modelReply) allPatches() []string {
	if r.Filter == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Concat(r.Filter.Patches, r.patches.Calls), func(patch string) bool { return patch == "" })
}

// onlyNotes reports whether the model wrote a patch or a copy of its state, and nothing else.
func (r *modelReply) onlyNotes() bool {
	return strings.TrimSpace(r.Text) == "" && strings.TrimSpace(r.Written) != "" && len(r.action.Calls) == 0 && len(r.Filter.Queries) == 0
}

// describe is the action as text.
func (r *modelReply) describe() string {
	var lines []string
	for _, q := range compactor.QuotesOf(0, compactor.Content{Role: compactor.Assistant, Text: r.action.Text, Calls: r.action.Calls}) {
		lines = append(lines, strings.TrimPrefix(q.Source+": "+q.Text, string(compactor.Assistant)+": "))
	}
	return strings.Join(lines, "\n")
}

// actionCall returns the tool call that an envelope's action stands for, if it
// names one of the agent's tools.
func (t *turn) actionCall(action string) *compactor.Call {
	raw := []byte(action)
	name := cmp.Or(rawjson.Text(raw, "name"), rawjson.Text(raw, "tool"))
	if !t.request.ToolNamed(name) {
		return nil
	}
	arguments := string(rawjson.Delete(raw, "name", "tool"))
	for _, key := range []string{"arguments", "args", "parameters"} {
		if value := rawjson.Get(raw, key); value != nil {
			arguments = cmp.Or(rawjson.String(value), string(value))
		}
	}
	// Nine letters and digits are the one form of id that every provider accepts.
	return &compactor.Call{ID: rand.Text()[:9], Name: name, Arguments: arguments}
}

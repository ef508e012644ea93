package messages

import (
	"regexp"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/wire"
)

// agentsTool matches the types of the tools that Anthropic defines and the agent runs.
var agentsTool = regexp.MustCompile(`^(bash|text_editor|computer|memory)_\d{8}$`)

// RepeatFields implements wire.Protocol.
func (Protocol) RepeatFields(r *wire.Request) (wire.Fields, bool) {
	if !r.SelfContained() || r.HasAny("mcp_servers", "container") || !wire.AllTools(r.Field("tools"), runByAgent) {
		return nil, false
	}
	// A tool that is added in mid-conversation may be of any type, unless it refers to a declared one.
	for _, m := range r.Messages {
		for block := range blocksOf(m.Raw) {
			if kindOf(block) == "tool_addition" && kindOf(rawjson.Get(block, "tool")) != "tool_reference" {
				return nil, false
			}
		}
	}
	return wire.Fields{}, true
}

func runByAgent(tool []byte) bool {
	kind := kindOf(tool)
	return kind == "" || kind == "custom" || agentsTool.MatchString(kind)
}

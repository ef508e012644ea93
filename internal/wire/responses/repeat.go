package responses

import (
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/wire"
)

// RepeatFields implements wire.Protocol.
func (Protocol) RepeatFields(r *wire.Request) (wire.Fields, bool) {
	// A stored prompt can bring tools that the request does not show.
	if !r.SelfContained() || r.HasAny("prompt", "plugins") || !wire.AllTools(r.Field("tools"), runByAgent) {
		return nil, false
	}
	for _, m := range r.Messages {
		if !wire.AllTools(rawjson.Get(m.Raw, "tools"), runByAgent) {
			return nil, false
		}
	}
	return wire.Fields{"store": []byte("false")}, true
}

func runByAgent(tool []byte) bool {
	switch rawjson.Text(tool, "type") {
	case "function", "custom", "local_shell", "apply_patch", "computer", "computer_use_preview":
		return true
	case "shell":
		return rawjson.Text(tool, "environment", "type") == "local"
	case "tool_search":
		return rawjson.Text(tool, "execution") == "client"
	case "namespace":
		return wire.AllTools(rawjson.Get(tool, "tools"), runByAgent)
	}
	return false
}

package judge

import (
	"cmp"
	"regexp"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
)

// agentRuns lists the types of tool that only the agent can run. A type that is not known is taken to be hosted.
var agentRuns = regexp.MustCompile(`^(|function|custom|namespace|local_shell|apply_patch|computer|computer_use_preview|(bash|text_editor|computer|memory)_\d+)$`)

// hostingFields give the provider tools of its own. A stored prompt may hold some.
var hostingFields = []string{"mcp_servers", "container", "web_search_options", "search_parameters", "enable_search", "plugins", "data_sources", "prompt"}

// Disarm removes from a request, or from a message that declares tools, all
// that the provider would run itself, and names it. Only what is left is safe to send again.
func Disarm(holder []byte) (safe []byte, removed []string) {
	for _, name := range hostingFields {
		if !rawjson.IsNull(rawjson.Get(holder, name)) {
			holder, removed = rawjson.Delete(holder, name), append(removed, name)
		}
	}
	var kept [][]byte
	fields := len(removed)
	for tool := range rawjson.Elements(rawjson.Get(holder, "tools")) {
		kind := rawjson.Text(tool, "type")
		runsLocally := rawjson.Text(tool, "environment", "type") == "local" || rawjson.Text(tool, "execution") == "client"
		// Gemini's hosted tools have neither a type nor a name.
		nameless := kind == "" && rawjson.Get(tool, "name") == nil && rawjson.Get(tool, "function") == nil
		if !agentRuns.MatchString(kind) && !runsLocally || nameless {
			removed = append(removed, cmp.Or(rawjson.Text(tool, "server_label"), kind, "a tool with no name"))
			continue
		}
		tool, inner := Disarm(tool)
		kept, removed = append(kept, tool), append(removed, inner...)
	}
	if len(removed) == fields {
		return holder, removed
	}
	// The choice may name a tool that has gone.
	if len(kept) == 0 || rawjson.IsObject(rawjson.Get(holder, "tool_choice")) {
		holder = rawjson.Delete(holder, "tool_choice")
	}
	if len(kept) == 0 && rawjson.Get(holder, "model") != nil {
		return rawjson.Delete(holder, "tools", "parallel_tool_calls"), removed
	}
	return rawjson.Set(holder, "tools", rawjson.Array(kept...)), removed
}

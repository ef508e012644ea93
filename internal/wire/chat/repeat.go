package chat

import (
	"regexp"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/wire"
)

var (
	// hostingFields turn on a provider's tools without an entry in tools.
	hostingFields = []string{"web_search_options", "search_parameters", "enable_search", "plugins", "data_sources", "mcp_servers"}
	// searchingModel matches the models that use tools of their own unasked.
	searchingModel = regexp.MustCompile(`(?i)-search|deep-research|:online|(^|/)(sonar|compound)`)
)

// RepeatFields implements wire.Protocol.
func (Protocol) RepeatFields(r *wire.Request) (wire.Fields, bool) {
	hosted := r.HasAny(hostingFields...) || searchingModel.MatchString(r.Model) || !wire.AllTools(r.Field("tools"), runByAgent)
	if hosted || !r.SelfContained() {
		return nil, false
	}
	fields := wire.Fields{}
	if r.HasAny("store") {
		// Metadata labels a stored reply.
		fields["store"], fields["metadata"] = []byte("false"), nil
	}
	return fields, true
}

func runByAgent(tool []byte) bool {
	kind := rawjson.Text(tool, "type")
	return kind == "function" || kind == "custom" || kind == "" && rawjson.Get(tool, "function") != nil
}

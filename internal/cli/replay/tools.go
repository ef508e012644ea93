package replay

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
)

// tool is one that a run declares.
type tool struct {
	name       string
	definition []byte
}

// tools are those in the request's fields, in items of its history, and in namespaces of either.
func (r *Run) tools() (all []tool) {
	var add func(list []byte)
	add = func(list []byte) {
		for definition := range rawjson.Elements(list) {
			if inner := rawjson.Get(definition, "tools"); rawjson.IsArray(inner) {
				add(inner)
				continue
			}
			// A provider's built-in tool has only a type, after which its calls are named.
			builtIn := strings.TrimSuffix(rawjson.Text(definition, "type"), "_use_preview")
			all = append(all, tool{cmp.Or(r.whole.Protocol.ToolName(definition), rawjson.Text(definition, "custom", "name"), builtIn), definition})
		}
	}
	add(r.whole.Field("tools"))
	add(r.whole.Field("functions"))
	for _, m := range r.whole.Messages {
		if m.Permanent {
			add(rawjson.Get(m.Raw, "tools"))
		}
	}
	return slices.DeleteFunc(all, func(t tool) bool { return t.name == "" })
}

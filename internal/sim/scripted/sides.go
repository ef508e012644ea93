package scripted

import (
	"encoding/json"
	"net/http"
	"strings"
)

// Side is an endpoint beside /responses that takes the same input.
type Side string

// The sides, as the ends of their paths.
const (
	Compact     Side = "/responses/compact"
	InputTokens Side = "/responses/input_tokens"
)

func sideOf(path string) Side {
	for _, side := range []Side{Compact, InputTokens} {
		if strings.HasSuffix(path, string(side)) {
			return side
		}
	}
	return ""
}

func (r *Request) triggersCompaction() bool {
	return len(r.items) > 0 && r.items[len(r.items)-1].kind == "compaction_trigger"
}

// countTokens is free, and holds no request to the window.
func countTokens(w http.ResponseWriter, r *Request) {
	writeJSON(w, http.StatusOK, encode(object{"object": "response.input_tokens", "input_tokens": r.PromptTokens}))
}

// compactionItem stands for the whole prompt, which nobody can read back from it.
func (a answer) compactionItem() object {
	return object{"id": "cmp_" + a.nonce, "type": "compaction", "encrypted_content": digest(string(a.request.Body))}
}

// compacted is the user's messages as they were sent, and one item for the rest.
func (a answer) compacted() object {
	var output []any
	for _, it := range a.request.items {
		if it.Role == "user" {
			output = append(output, json.RawMessage(it.json.Raw))
		}
	}
	return object{
		"id": "resp_" + a.nonce, "object": "response.compaction", "created_at": created,
		"output": append(output, a.compactionItem()), "usage": a.usageObject("input", "output"),
	}
}

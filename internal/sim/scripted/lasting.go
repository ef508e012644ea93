package scripted

import "cmp"

// itemOrder has the rules on where an item may stand.
func itemOrder(r *Request) *Refusal {
	for i, it := range r.items {
		switch {
		case it.kind == "compaction_trigger" && i+1 < len(r.items):
			return refusef("trigger-not-last", "A 'compaction_trigger' must be the final input item.")
		case it.kind == "configuration_update" && i > 0 && r.items[i-1].kind == it.kind:
			return refusef("adjacent-updates", "Two 'configuration_update' items may not follow each other.")
		}
	}
	return nil
}

// referencesResolve demands the earlier item that an approval, or a result of another kind than a function's, names.
func referencesResolve(r *Request) *Refusal {
	seen := map[string]bool{}
	for _, it := range r.items {
		var named string
		switch it.kind {
		case "mcp_approval_response", "mcp_call":
			named = it.json.Get("approval_request_id").Str
		case "tool_search_output", "program_output", "computer_call_output", "shell_call_output", "apply_patch_call_output":
			named = it.json.Get("call_id").Str
		}
		if named != "" && !seen[named] && !r.historyOnServer() {
			return refusef("result-without-call", "No item found for the %s that names %s.", it.kind, named)
		}
		seen[cmp.Or(it.json.Get("call_id").Str, it.id())] = true
	}
	return nil
}

// asyncCalls are the ids of the calls that may still lack their results.
func (r *Request) asyncCalls() map[string]bool {
	ids := map[string]bool{}
	for _, it := range r.items {
		if len(it.Calls) > 0 && it.json.Get("async").Bool() {
			ids[it.Calls[0].ID] = true
		}
	}
	return ids
}

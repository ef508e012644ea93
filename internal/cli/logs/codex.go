package logs

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/internal/wire/protocols"
)

func isCodex(line []byte) bool {
	return kindOf(line) == "response_item" && rawjson.IsObject(rawjson.Get(line, "payload"))
}

// rollout follows Codex's history, line by line.
type rollout struct {
	log      *Log
	protocol wire.Protocol
	fields   []byte
	// line is where the present history began.
	line    int
	history []entry
	// uncounted is the latest call, until its usage comes.
	uncounted *Call
	total     string
}

func readCodex(log *Log, records []Record) error {
	r := rollout{log: log, protocol: protocols.Named("responses"), fields: []byte(`{"store":false}`), line: records[0].Line}
	for _, record := range records {
		payload := rawjson.Get(record.Value, "payload")
		switch kindOf(record.Value) {
		case "session_meta":
			r.fields = setPresent(r.fields, "instructions", rawjson.Get(payload, "base_instructions", "text"))
		case "turn_context":
			r.fields = setPresent(r.fields, "model", rawjson.Get(payload, "model"))
		case "response_item":
			r.addItem(record, payload)
		case "compacted":
			r.restart(record.Line, r.compacted(payload))
		case "event_msg":
			switch kindOf(payload) {
			case "token_count":
				r.count(rawjson.Get(payload, "info"))
			case "thread_rolled_back":
				r.restart(record.Line, r.rolledBack(number(payload, "num_turns")))
			}
		}
	}
	r.restart(0, nil)
	return nil
}

func (r *rollout) role(item []byte) compactor.Role { return r.protocol.Read(item).Role }

func (r *rollout) addItem(record Record, item []byte) {
	// A snapshot is for Codex's own undo, and is never sent.
	if !rawjson.IsObject(item) || kindOf(item) == "ghost_snapshot" {
		return
	}
	e := entry{message: sentItem(item)}
	if r.role(item) == compactor.Assistant && len(r.history) > 0 && r.role(r.history[len(r.history)-1].message) != compactor.Assistant {
		at := rawjson.Get(record.Value, "timestamp")
		id := cmp.Or(rawjson.String(anyOf(item, "call_id", "encrypted_content")), string(at)+strconv.Itoa(record.Line)+string(item))
		e.call = &Call{ID: id, Time: timeOf(at)}
		r.uncounted = e.call
	}
	r.history = append(r.history, e)
}

func sentItem(item []byte) []byte {
	return rawjson.Delete(item, "internal_chat_message_metadata_passthrough")
}

// count takes the usage of the latest call. Codex repeats an event whenever its rate limits change.
func (r *rollout) count(info []byte) {
	usage := rawjson.Get(info, "last_token_usage")
	total := string(rawjson.Get(info, "total_token_usage")) + string(usage)
	if number(usage, "input_tokens") == 0 || total == r.total {
		return
	}
	r.total = total
	if r.uncounted != nil {
		r.uncounted.Usage = wire.Usage{Prompt: number(usage, "input_tokens"), Cached: number(usage, "cached_input_tokens"), Output: number(usage, "output_tokens")}
		r.uncounted = nil
	}
}

// restart ends the present history, and goes on from another.
func (r *rollout) restart(line int, history []entry) {
	r.log.addHistory(r.line, r.protocol, r.fields, paired(r.history))
	r.line, r.history, r.uncounted = line, history, nil
}

// compacted is the history after a compaction. Older versions log the summary
// alone, and put it after the user's messages.
func (r *rollout) compacted(payload []byte) (history []entry) {
	if replacement := rawjson.Get(payload, "replacement_history"); replacement != nil {
		for item := range rawjson.Elements(replacement) {
			if kindOf(item) != "ghost_snapshot" {
				history = append(history, entry{message: sentItem(item)})
			}
		}
		return history
	}
	history = slices.DeleteFunc(slices.Clone(r.history), func(e entry) bool { return r.role(e.message) != compactor.User })
	return append(history, entry{message: r.protocol.Message(compactor.User, rawjson.Text(payload, "message"))})
}

// rolledBack is the history without the user's last turns.
func (r *rollout) rolledBack(turns int) []entry {
	end := len(r.history)
	for i := end - 1; i >= 0 && turns > 0; i-- {
		if content := r.protocol.Read(r.history[i].message); content.Role == compactor.User && !isCodexContext(content.Text) {
			end, turns = i, turns-1
		}
	}
	return slices.Clone(r.history[:end])
}

// isCodexContext tells the messages that Codex writes in the user's role.
func isCodexContext(text string) bool {
	openings := []string{"# AGENTS.md instructions", "<environment_context>", "<user_instructions>", "<skill>", "<turn_aborted>", "<user_shell_command>", "<subagent_notification>"}
	return slices.ContainsFunc(openings, func(opening string) bool { return strings.HasPrefix(text, opening) })
}

// paired gives each call a result and drops a result that has no call, as Codex does before it sends.
func paired(history []entry) (whole []entry) {
	called, answered := map[string]bool{}, map[string]bool{}
	for _, e := range history {
		if strings.HasSuffix(kindOf(e.message), "_output") {
			answered[rawjson.Text(e.message, "call_id")] = true
		}
	}
	var missing []entry
	for _, e := range history {
		kind, id := kindOf(e.message), rawjson.Text(e.message, "call_id")
		isResult := strings.HasSuffix(kind, "_call_output")
		if role := rawjson.Text(e.message, "role"); isResult || role != "" && role != "assistant" {
			whole, missing = append(whole, missing...), nil
		}
		if isResult && !called[id] {
			continue
		}
		called[id], whole = true, append(whole, e)
		if (kind == "function_call" || kind == "custom_tool_call") && !answered[id] {
			missing = append(missing, entry{message: rawjson.Strings("type", kind+"_output", "call_id", id, "output", NoResult)})
		}
	}
	return whole
}

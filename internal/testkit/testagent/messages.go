package testagent

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Messages is Anthropic's Messages API.
var Messages Protocol = messages{}

type messages struct{}

func (messages) String() string            { return "messages" }
func (messages) Path() string              { return "/v1/messages" }
func (messages) HistoryField() string      { return "messages" }
func (messages) UsualFields(bool) []string { return []string{`"cache_control":{"type":"ephemeral"}`} }

func (messages) Function(members string) string {
	tool := gjson.Parse("{" + members + "}")
	var renamed []string
	for name, value := range tool.ForEach {
		if name.Str == "parameters" {
			name.Raw = `"input_schema"`
		}
		renamed = append(renamed, name.Raw+":"+value.Raw)
	}
	if !tool.Get("parameters").Exists() && !tool.Get("input_schema").Exists() {
		renamed = append(renamed, `"input_schema":{"type":"object"}`)
	}
	return "{" + strings.Join(renamed, ",") + "}"
}

// arrange moves an opening system message to the top level, and adds the limit that the API requires.
func (messages) arrange(history, fields []string) (_, _ []string) {
	fields = slices.Clone(fields)
	if len(history) > 0 && gjson.Get(history[0], "role").Str == "system" {
		fields = append(fields, `"system":`+gjson.Get(history[0], "content").Raw)
		history = history[1:]
	}
	if !gjson.Get("{"+strings.Join(fields, ",")+"}", "max_tokens").Exists() {
		fields = append(fields, `"max_tokens":4096`)
	}
	return history, fields
}

func (messages) addHeaders(header http.Header) {
	if header.Get("Anthropic-Version") == "" {
		header.Set("Anthropic-Version", "2023-06-01")
	}
}

func (messages) Items(reply gjson.Result) []gjson.Result {
	if !reply.Get("content").IsArray() {
		return nil
	}
	return []gjson.Result{gjson.Parse(`{"role":"assistant","content":` + reply.Get("content").Raw + `}`)}
}

// StreamedItems holds the stream to the order of events that the SDKs rely on.
func (m messages) StreamedItems(events []gjson.Result) ([]gjson.Result, error) {
	var blocks []string
	open, input, err := false, "", ErrUnfinished
	for i, event := range events {
		kind, last := event.Get("type").Str, len(blocks)-1
		index := int(event.Get("index").Int())
		orderly := true
		switch kind {
		case "error":
			return nil, fmt.Errorf("the stream reported an error: %s", event)
		case "content_block_start":
			orderly = !open && index == last+1
		case "content_block_delta", "content_block_stop":
			orderly = open && index == last
		case "message_delta", "message_stop":
			orderly = !open
		case "ping":
			continue
		}
		started := slices.ContainsFunc(events[:i], func(e gjson.Result) bool { return e.Get("type").Str == "message_start" })
		if !orderly || err == nil || started == (kind == "message_start") {
			return nil, fmt.Errorf("event %d is out of order: %s", i, event)
		}
		switch delta := event.Get("delta"); kind {
		case "content_block_start":
			blocks = append(blocks, event.Get("content_block").Raw)
			open, input = true, ""
		case "content_block_delta":
			input += delta.Get("partial_json").Str
			for _, name := range []string{"text", "thinking", "signature"} {
				if piece := delta.Get(name); piece.Exists() {
					blocks[last] = join(blocks[last], name, piece)
				}
			}
		case "content_block_stop":
			open = false
			if input == "" {
				continue
			}
			if !gjson.Valid(input) {
				return nil, fmt.Errorf("a call's input is not JSON: %s", input)
			}
			blocks[last], _ = sjson.SetRaw(blocks[last], "input", input)
		case "message_stop":
			err = nil
		}
	}
	return m.Items(gjson.Parse(`{"content":[` + strings.Join(blocks, ",") + `]}`)), err
}

func (messages) Calls(message gjson.Result) (calls []Call) {
	for _, call := range message.Get(`content.#(type=="tool_use")#`).Array() {
		calls = append(calls, Call{ID: call.Get("id").Str, Type: "tool_use", Arguments: call.Get("input").Raw})
	}
	return calls
}

func (messages) Results(calls []Call, observe func() string) []string {
	var results []string
	for _, call := range calls {
		results = append(results, fmt.Sprintf(`{"type":"tool_result","tool_use_id":%s,"content":%s}`, quote(call.ID), quote(observe())))
	}
	return []string{`{"role":"user","content":[` + strings.Join(results, ",") + `]}`}
}

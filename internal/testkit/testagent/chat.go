package testagent

import (
	"fmt"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Chat is Chat Completions.
var Chat Protocol = chat{}

type chat struct{}

func (chat) String() string       { return "chat" }
func (chat) Path() string         { return "/v1/chat/completions" }
func (chat) HistoryField() string { return "messages" }

func (chat) UsualFields(stream bool) []string {
	if stream {
		return []string{`"stream_options":{"include_usage":true}`}
	}
	return nil
}

func (chat) Function(members string) string {
	return `{"function":{` + members + `},"type":"function"}`
}

func (chat) Items(reply gjson.Result) []gjson.Result { return reply.Get("choices.0.message").Array() }

// StreamedItems builds the message as a tolerant client does: a call begins with a new id.
func (chat) StreamedItems(chunks []gjson.Result) ([]gjson.Result, error) {
	message, calls, id, err := `{"content":""}`, 0, "", ErrUnfinished
	for _, chunk := range chunks {
		if chunk.Get("error").IsObject() {
			return nil, fmt.Errorf("the stream reported an error: %s", chunk)
		}
		if chunk.Get("choices.0.finish_reason").Str != "" {
			err = nil
		}
		for name, value := range chunk.Get("choices.0.delta").ForEach {
			switch {
			case name.Str == "tool_calls":
				for _, delta := range value.Array() {
					if next := delta.Get("id").Str; calls == 0 || next != "" && next != id {
						calls, id = calls+1, next
					}
					fields, _ := sjson.Delete(delta.Raw, "index")
					message = join(message, fmt.Sprintf("tool_calls.%d", calls-1), gjson.Parse(fields))
				}
			case name.Str == "content" && value.IsArray():
				for _, text := range value.Get(`#(type=="text")#.text`).Array() {
					message = join(message, "content", text)
				}
			default:
				message = join(message, name.Str, value)
			}
		}
	}
	return []gjson.Result{gjson.Parse(message)}, err
}

// join appends a string to the one at path, and sets any other value.
func join(document, path string, value gjson.Result) string {
	switch before := gjson.Get(document, path); {
	case value.IsObject():
		for name, member := range value.ForEach {
			document = join(document, path+"."+name.Str, member)
		}
	case value.Type == gjson.String:
		document, _ = sjson.Set(document, path, before.Str+value.Str)
	case value.Type != gjson.Null || !before.Exists():
		document, _ = sjson.SetRaw(document, path, value.Raw)
	}
	return document
}

func (chat) Calls(message gjson.Result) (calls []Call) {
	for _, call := range message.Get("tool_calls").Array() {
		calls = append(calls, Call{ID: call.Get("id").Str, Type: call.Get("type").Str, Arguments: call.Get("function.arguments").Str})
	}
	return calls
}

func (chat) Results(calls []Call, observe func() string) (results []string) {
	for _, call := range calls {
		results = append(results, fmt.Sprintf(`{"role":"tool","tool_call_id":%s,"content":%s}`, quote(call.ID), quote(observe())))
	}
	return results
}

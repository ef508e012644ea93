package scripted

import (
	"cmp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

var (
	system, user, assistant = says("system", "Be brief."), says("user", "Go."), says("assistant", "Done.")
	call, answered          = calls("abcdefghi", "{}"), result("abcdefghi", "ok")
)

const (
	plainTool = `{"type":"function","function":{"name":"f"}}`
	withTools = `,"tools":[` + plainTool + `]`
)

func strictTool(schema string) string {
	return `,"tools":[{"type":"function","function":{"name":"f","strict":true,"parameters":` + schema + `}}]`
}

func TestOpenAIRules(t *testing.T) {
	const closed = `{"type":"object","additionalProperties":false,"properties":{"a":{"type":"string"}},"required":["a"]}`
	for _, c := range []struct{ rule, body string }{
		{"", chat(withTools, system, system, user, user, call, answered, user, system, assistant, assistant)},
		{"", chat(strictTool(closed), `{"role":"user","content":"a lone \ud83d"}`)},
		{"O1", chat("", user, answered)},
		{"O1", chat("", user, call, answered, answered)},
		{"O1", chat("", user, call, answered, user, answered)},
		{"O2", chat("", user, call)},
		{"O2", chat("", user, call, user, answered)},
		{"O4", chat("", user, `{"role":"assistant","content":"x","tool_calls":[]}`)},
		{"O4", chat("", user, `{"role":"assistant","content":null}`)},
		{"T2", chat("", user, calls(strings.Repeat("a", 41), "{}"), result(strings.Repeat("a", 41), "ok"))},
		{"T5", chat(`,"tools":[{"type":"function","function":{"name":"a.b"}}]`, user)},
		{"T6", chat(strictTool(`{"type":"object","properties":{}}`), user)},
		{"T6", chat(strictTool(strings.Replace(closed, `["a"]`, `[]`, 1)), user)},
		{"T6", chat(strictTool(strings.Replace(closed, `"string"`, `["object","null"]`, 1)), user)},
		{"T6", chat(`,"response_format":{"type":"json_schema","json_schema":{"strict":true,"schema":{"type":"object"}}}`, user)},
		{"T16", chat(`,"tools":[`+strings.Repeat(plainTool+",", 128)+plainTool+`]`, user)},
		{"T19", chat(`,"tools":[{"type":"custom","custom":{"name":"f","parameters":{}}}]`, user)},
		{"P5", chat(withTools+`,"tool_choice":{"type":"function","function":{"name":"g"}}`, user)},
		{"P6", chat(`,"tool_choice":"none"`, user)},
		{"P6", chat(`,"parallel_tool_calls":false`, user)},
		{"schema", chat(`,"stream_options":{"include_usage":true}`, user)},
		{"schema", chat(`,"response_format":{"type":"json_object"}`, user)},
		{"schema", chat(`,"model":"twice"`, user)},
		{"schema", chat("", says("robot", "x"))},
		{"schema", chat("", `{"role":"user","content":[{"type":"input_text","text":"x"}]}`)},
		{"schema", chat("")},
		{"schema", `{"messages":[` + user + `]}`},
		{"schema", `{"model":`},
	} {
		t.Run(cmp.Or(c.rule, "accepted"), func(t *testing.T) {
			wantRule(t, New(Say("hi"), Options{}), c.rule, chatPath, c.body)
		})
	}
}

func TestDialectsRefuseWhatOpenAIAccepts(t *testing.T) {
	const jsonMode = withTools + `,"response_format":{"type":"json_object"}`
	reasoned := `{"role":"assistant","content":"x","reasoning_content":"y"}`
	for _, c := range []struct {
		rule    string
		dialect Dialect
		body    string
	}{
		{"O8", Claude, chat("", user, says("assistant", ""), user)},
		{"O8", Claude, chat("", `{"role":"user","content":[{"type":"text","text":"x"},{"type":"text","text":""}]}`)},
		{"O11", Gemini, chat("", system, call, answered)},
		{"O14", Gemini, chat("", user, assistant)},
		{"O14", Claude, chat("", user, assistant)},
		{"O15", Gemini, chat("", says("user", ""))},
		{"O16", Mistral, chat("", user, call, answered, user)},
		{"O17", Mistral, chat("", user, assistant, system, user)},
		{"O17", Mistral, chat("", user, assistant)},
		{"O18", Alternating, chat("", user, user)},
		{"O18", Alternating, chat("", user, call, answered, user)},
		{"O19", Qwen, chat("", system, system, user)},
		{"O20", Qwen, chat("", system, call, answered)},
		{"O25", DeepSeek, chat("", says("developer", "x"), user)},
		{"R11", Gemini, chat("", user, call, answered)},
		{"R16", DeepSeek, chat("", user, call, answered)},
		{"R21", Mistral, chat("", user, reasoned, user)},
		{"R21", Groq, chat("", user, reasoned, user)},
		{"T1", Mistral, chat("", user, calls("call_1", "{}"), result("call_1", "ok"))},
		{"T3", Claude, chat("", user, call, answered, call, answered)},
		{"P3", DeepSeek, chat(withTools+`,"tool_choice":"required"`, user)},
		{"P4", Claude, chat(withTools+`,"tool_choice":{"type":"function","function":{"name":"f"}}`, user)},
		{"P8", Groq, chat(jsonMode, says("user", "JSON"))},
		{"P12", Groq, chat(`,"n":2`, user)},
		{"P14", Mistral, chat(`,"store":false`, user)},
		{"P15", Gateway, chat(`,"stream":true,"stream_options":{}`, user)},
		{"P15", Gateway, chat(`,"tools":[{"type":"function","function":{"name":"f","strict":false}}]`, user)},
		{"P16", Qwen, chat(`,"tools":[]`, user)},
	} {
		t.Run(c.rule, func(t *testing.T) {
			wantRule(t, New(Say("hi"), Options{}), "", chatPath, c.body)
			wantRule(t, New(Say("hi"), Options{Dialect: c.dialect}), c.rule, chatPath, c.body)
		})
	}
}

// converse echoes n replies, and returns the messages: the task, and then each
// call and its result.
func converse(t *testing.T, u *Upstream, n int) []string {
	t.Helper()
	messages := []string{user}
	for range n {
		_, response := post(u, chatPath, chat(withTools, messages...))
		reply := gjson.Get(response, "choices.0.message")
		if !reply.Exists() {
			t.Fatalf("refused: %s", response)
		}
		messages = append(messages, reply.Raw, result(reply.Get("tool_calls.0.id").Str, "ok"))
	}
	return messages
}

// edited returns a request in which one member of one message is set, or
// deleted if value is nil.
func edited(messages []string, i int, path string, value any) string {
	messages = append([]string{}, messages...)
	if value == nil {
		messages[i], _ = sjson.Delete(messages[i], path)
	} else {
		messages[i], _ = sjson.Set(messages[i], path, value)
	}
	return chat(withTools, messages...)
}

var callsF = always(Reply{Calls: []Call{{Name: "f", Arguments: `{"a":1,"b":2}`}}})

func TestEveryDialectAcceptsItsOwnRepliesEchoed(t *testing.T) {
	for _, entry := range dialectRules {
		converse(t, New(callsF, Options{Dialect: entry.dialect}), 3)
	}
}

func TestThinkingIsBoundToItsPrefix(t *testing.T) {
	u := New(callsF, Options{Dialect: Claude})
	m := converse(t, u, 3)
	for name, c := range map[string]struct{ rule, body string }{
		"R1 task changed":        {"R1", edited(m, 0, "content", "Stop.")},
		"R3 window slid":         {"R1", chat(withTools, m[0], m[5], m[6])},
		"R3 arguments changed":   {"R1", edited(m, 1, "tool_calls.0.function.arguments", `{}`)},
		"R3 tool changed":        {"R1", chat(`,"tools":[{"type":"function","function":{"name":"f","description":"x"}}]`, m...)},
		"R4 keys reordered":      {"", edited(m, 1, "tool_calls.0.function.arguments", `{"b":2, "a":1}`)},
		"R4 text as marked part": {"", edited(m, 0, "content", []object{{"type": "text", "text": "Go.", "cache_control": object{}}})},
		"R5 first removed":       {"", edited(m, 1, "thinking_blocks", nil)},
		"R5 last removed":        {"", edited(m, 5, "thinking_blocks", nil)},
		"R5 middle removed":      {"R5", edited(m, 3, "thinking_blocks", nil)},
		"R8 text changed":        {"R8", edited(m, 1, "thinking_blocks.0.thinking", "other")},
	} {
		t.Run(name, func(t *testing.T) { wantRule(t, u, c.rule, chatPath, c.body) })
	}
	t.Run("R6 dropping allowed", func(t *testing.T) {
		body := chat(withTools+`,"thinking":{"block_binding":{"prefix_mismatch_behavior":"drop_block"}}`, m[0], m[5], m[6])
		wantRule(t, u, "R1", chatPath, body)
		wantRule(t, u, "", chatPath, body, "Anthropic-Beta", "thinking-binding-controls-2026-08-01")
	})
}

func TestSignaturesStayOnTheirCalls(t *testing.T) {
	u := New(callsF, Options{Dialect: Gemini})
	m := converse(t, u, 2)
	const path = "tool_calls.0.extra_content.google.thought_signature"
	wantRule(t, u, "", chatPath, chat(withTools, m[0], m[3], m[4]))
	wantRule(t, u, "R11", chatPath, edited(m, 1, path, nil))
	wantRule(t, u, "R12", chatPath, edited(m, 1, path, gjson.Get(m[3], path).Str))
	wantRule(t, u, "", chatPath, edited(append(m, user), 1, path, nil))
}

func TestR17EmptyReasoningMustComeBack(t *testing.T) {
	u := New(callsF, Options{Dialect: DeepSeek})
	wantRule(t, u, "R16", chatPath, edited(converse(t, u, 1), 1, "reasoning_content", nil))
}

func TestResponsesRules(t *testing.T) {
	u := New(always(Reply{Reasoning: "hm", Calls: []Call{{ID: "c1", Name: "f", Arguments: "{}"}}}), Options{})
	_, response := post(u, responsesPath, input("", user))
	reasoning, functionCall := gjson.Get(response, "output.0").Raw, gjson.Get(response, "output.1").Raw
	withoutID, _ := sjson.Delete(functionCall, "id")
	unencrypted, _ := sjson.Delete(reasoning, "encrypted_content")
	reference := `{"type":"item_reference","id":` + gjson.Get(reasoning, "id").Raw + `}`
	const output = `{"type":"function_call_output","call_id":"c1","output":"ok"}`
	for _, c := range []struct{ rule, body string }{
		{"", input(`,"store":false`, user, reasoning, functionCall, output)},
		{"", input("", user, reference, functionCall, output)},
		{"", input("", user, withoutID, output, `{"type":"compaction","encrypted_content":"x"}`)},
		{"", input(`,"previous_response_id":"resp_1"`, output)},
		{"X1", input("", user, functionCall, output)},
		{"X2", input("", user, reasoning, user)},
		{"X2", input("", user, reasoning)},
		{"X3", input("", user, output)},
		{"X5", input(`,"store":false`, user, unencrypted, functionCall, output)},
		{"X5", input("", user, `{"type":"item_reference","id":"msg_unknown"}`)},
		{"X6", input(`,"previous_response_id":"resp_1","conversation":"c"`, user)},
		{"O2", input("", user, withoutID)},
		{"T6", input(`,"tools":[{"type":"function","name":"f","strict":true,"parameters":{"type":"object"}}]`, user)},
		{"schema", input("", user, `{"role":"assistant","content":[{"type":"input_text","text":"x"}]}`)},
		{"schema", input("", answered)},
	} {
		t.Run(cmp.Or(c.rule, "accepted"), func(t *testing.T) { wantRule(t, u, c.rule, responsesPath, c.body) })
	}
}

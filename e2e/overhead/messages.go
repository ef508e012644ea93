//go:build linux

package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
)

// messages is Anthropic's Messages as Claude Code sends it: every reply opens with
// signed thinking, and a cache mark moves along on the last block. A head therefore
// ends inside that block.
type messages struct{}

const (
	cacheMark      = `"cache_control":{"type":"ephemeral"}`
	signatureWords = 8
)

func (messages) path() string  { return "/v1/messages" }
func (messages) model() string { return "claude-opus-5-6" }

func (messages) opening(task []byte) []byte {
	return fmt.Appendf(nil, `{"messages":[{"role":"user","content":[{"type":"text","text":"Review %s."},{"type":"text","text":%s`, rand.Text(), task)
}

func thinkingBlock(signature string) string {
	return fmt.Sprintf(`{"type":"thinking","thinking":"","signature":%q}`, signature)
}

func newSignature() string { return strings.Repeat(rand.Text(), signatureWords) }

func textBlock(text string) string { return fmt.Sprintf(`{"type":"text","text":%s}`, encode(text)) }

func callBlock(call toolCall, input string) string {
	return fmt.Sprintf(`{"type":"tool_use","id":%q,"name":%q,"input":%s}`, call.ID, call.Function.Name, input)
}

// content makes a signature up, since neither the proxy's digests nor this upstream read it.
func (messages) content(reply message) string {
	blocks := []string{thinkingBlock(newSignature())}
	if reply.Content != "" {
		blocks = append(blocks, textBlock(reply.Content))
	}
	for _, call := range reply.Calls {
		blocks = append(blocks, callBlock(call, call.Function.Arguments))
	}
	return "[" + strings.Join(blocks, ",") + "]"
}

func (m messages) appendExchange(head []byte, reply message, result []byte) []byte {
	return fmt.Appendf(head, `}]},{"role":"assistant","content":%s},{"role":"user","content":[{"type":"tool_result","tool_use_id":%q,"content":%s`,
		m.content(reply), reply.Calls[0].ID, result)
}

func (messages) appendEnding(head []byte, model string, stream bool) []byte {
	return fmt.Appendf(head, `,%s}]}],"model":%q,"max_tokens":32000,"stream":%v,"thinking":{"type":"adaptive"},`+
		`"system":[{"type":"text","text":%s,%[1]s}],"tools":[{%[5]s,"input_schema":%s}]}`, cacheMark, model, stream, instructions, toolHead, toolSchema)
}

// block is a block of content, or a delta of one.
type block struct {
	Type, Text, ID, Name string
	Input                json.RawMessage
	PartialJSON          string `json:"partial_json"`
}

func (b block) asDelta() message {
	if b.Type != "tool_use" && b.Type != "input_json_delta" {
		return message{Content: b.Text}
	}
	call := toolCall{ID: b.ID}
	call.Function.Name, call.Function.Arguments = b.Name, string(b.Input)+b.PartialJSON
	return message{Calls: []toolCall{call}}
}

func (messages) readWhole(body []byte) (reply message, valid bool) {
	var whole struct{ Content []block }
	valid = json.Unmarshal(body, &whole) == nil
	for _, b := range whole.Content {
		reply.add(b.asDelta())
	}
	return reply, valid
}

func (messages) readEvent(data []byte) (delta message, last bool, err error) {
	var event struct {
		Type  string
		Start block `json:"content_block"`
		Delta block
	}
	if err = json.Unmarshal(data, &event); event.Type == "content_block_start" {
		event.Start.Input = nil // it comes in the deltas
		return event.Start.asDelta(), false, err
	}
	return event.Delta.asDelta(), event.Type == "message_stop", err
}

func (messages) stopReason(a *answer) string {
	if a.reply.Calls == nil {
		return `"stop_reason":"end_turn"`
	}
	return `"stop_reason":"tool_use"`
}

func (messages) object(a *answer, content, stopReason string) string {
	prompt, cached := a.tokens()
	return fmt.Sprintf(`{"id":"msg_%s","type":"message","role":"assistant","model":%q,"content":%s,%s,`+
		`"usage":{"input_tokens":0,"cache_read_input_tokens":%d,"cache_creation_input_tokens":%d,"output_tokens":%d}}`,
		a.id, a.model, content, stopReason, cached, prompt-cached, len(content)/4)
}

func (m messages) writeWhole(a *answer) {
	fmt.Fprint(a.w, m.object(a, m.content(a.reply), m.stopReason(a)))
}

func (m messages) writeStream(a *answer, s *script) {
	event := func(kind, rest string) { a.send(fmt.Sprintf("event: %s\ndata: {\"type\":%[1]q%s}", kind, rest)) }
	index := 0
	delta := func(kind, member, text string) {
		event("content_block_delta", fmt.Sprintf(`,"index":%d,"delta":{"type":%q,%q:%s}`, index, kind, member, encode(text)))
	}
	inBlock := func(start string, deltas func()) {
		event("content_block_start", fmt.Sprintf(`,"index":%d,"content_block":%s`, index, start))
		deltas()
		event("content_block_stop", fmt.Sprintf(`,"index":%d`, index))
		index++
	}
	say := func(text string) { delta("text_delta", "text", text) }

	event("message_start", `,"message":`+m.object(a, "[]", `"stop_reason":null`))
	inBlock(thinkingBlock(""), func() { delta("signature_delta", "signature", newSignature()) })
	if a.reply.Calls == nil {
		inBlock(textBlock(""), func() { say(a.reply.Content) })
	} else {
		call := a.reply.Calls[0]
		inBlock(textBlock(""), func() { s.speak(say) })
		inBlock(callBlock(call, "{}"), func() { delta("input_json_delta", "partial_json", call.Function.Arguments) })
	}
	event("message_delta", fmt.Sprintf(`,"delta":{%s},"usage":{"output_tokens":%d}`, m.stopReason(a), s.deltas+30))
	event("message_stop", "")
}

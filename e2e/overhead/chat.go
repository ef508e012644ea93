//go:build linux

package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"
)

// chat is Chat Completions.
type chat struct{}

func (chat) path() string  { return "/v1/chat/completions" }
func (chat) model() string { return knownModel }

func (chat) opening(task []byte) []byte {
	return fmt.Appendf(nil, `{"messages":[{"role":"system","content":%s},{"role":"user","name":"u%s","content":%s}`, instructions, rand.Text(), task)
}

func (chat) appendExchange(head []byte, reply message, result []byte) []byte {
	return fmt.Appendf(head, `,%s,{"role":"tool","tool_call_id":%q,"content":%s}`, encode(reply), reply.Calls[0].ID, result)
}

func (chat) appendEnding(head []byte, model string, stream bool) []byte {
	options := ""
	if stream {
		options = `"stream":true,"stream_options":{"include_usage":true},`
	}
	return fmt.Appendf(head, `],"model":%q,%s"tools":[{"type":"function","function":{%s,"parameters":%s}}]}`, model, options, toolHead, toolSchema)
}

type completion struct {
	Choices []struct{ Message, Delta message }
}

func (chat) readWhole(body []byte) (message, bool) {
	var reply completion
	if json.Unmarshal(body, &reply) != nil || len(reply.Choices) != 1 {
		return message{}, false
	}
	return reply.Choices[0].Message, true
}

func (chat) readEvent(data []byte) (delta message, last bool, err error) {
	if string(data) == "[DONE]" {
		return delta, true, nil
	}
	var chunk completion
	if err = json.Unmarshal(data, &chunk); len(chunk.Choices) > 0 {
		delta = chunk.Choices[0].Delta
	}
	return delta, false, err
}

func (chat) usage(a *answer, output int) string {
	prompt, cached := a.tokens()
	return fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}`,
		prompt, output, prompt+output, cached)
}

func (chat) object(a *answer, kind, rest string) string {
	return fmt.Sprintf(`{"id":"chatcmpl-%s","object":%q,"created":%d,"model":%q,%s}`, a.id, kind, time.Now().Unix(), a.model, rest)
}

func (c chat) writeWhole(a *answer) {
	reply, finish := encode(a.reply), "tool_calls"
	if a.reply.Calls == nil {
		finish = "stop"
	}
	fmt.Fprint(a.w, c.object(a, "chat.completion", fmt.Sprintf(`"choices":[{"index":0,"message":%s,"finish_reason":%q}],%s`, reply, finish, c.usage(a, len(reply)/4))))
}

func (c chat) writeStream(a *answer, s *script) {
	chunk := func(rest string) { a.send("data: " + c.object(a, "chat.completion.chunk", rest)) }
	delta := func(m message, finish string) {
		chunk(fmt.Sprintf(`"choices":[{"index":0,"delta":%s,"finish_reason":%s}]`, encode(m), finish))
	}
	delta(message{Role: "assistant"}, "null")
	if a.reply.Calls == nil {
		delta(message{Content: a.reply.Content}, `"stop"`)
	} else {
		s.speak(func(text string) { delta(message{Content: text}, "null") })
		a.reply.Calls[0].Index = new(0)
		delta(message{Calls: a.reply.Calls}, "null")
		delta(message{}, `"tool_calls"`)
	}
	chunk(`"choices":[],` + c.usage(a, s.deltas+30))
	a.send("data: [DONE]")
}

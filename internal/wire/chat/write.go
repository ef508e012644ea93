package chat

import (
	"fmt"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/internal/wire/openai"
)

// Message implements wire.Protocol.
func (Protocol) Message(role compactor.Role, text string) []byte {
	return rawjson.Strings("role", string(role), "content", text)
}

// Compose implements wire.Protocol.
func (Protocol) Compose(d wire.Draft) []byte {
	body := rawjson.Set(rawjson.Strings("model", d.Model), "messages", rawjson.Array(d.Messages...))
	if d.Tool != nil {
		tool := rawjson.Set(rawjson.Strings("type", "function"), "function", openai.Function(d.Tool))
		body = rawjson.Set(body, "tools", rawjson.Array(tool))
	}
	if d.StreamUsage {
		body = rawjson.Set(body, "stream_options", []byte(`{"include_usage":true}`))
	}
	return body
}

// Answer implements wire.Protocol.
func (Protocol) Answer(id string, messages [][]byte, u wire.Usage) []byte {
	return fmt.Appendf(nil, `{"id":%q,"choices":[{"index":0,"message":%s,"finish_reason":"stop"}],"usage":{"prompt_tokens":%d,"completion_tokens":%d,`+
		`"prompt_tokens_details":{"cached_tokens":%d,"cache_write_tokens":%d}}}`, id, messages[0], u.Prompt, u.Output, u.Cached, u.Written)
}

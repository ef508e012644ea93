package responses

import (
	"fmt"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/internal/wire/openai"
)

// Message implements wire.Protocol.
func (Protocol) Message(role compactor.Role, text string) []byte {
	return rawjson.Strings("type", "message", "role", string(role), "content", text)
}

// Compose implements wire.Protocol.
func (Protocol) Compose(d wire.Draft) []byte {
	body := rawjson.Set(rawjson.Strings("model", d.Model), "input", rawjson.Array(d.Messages...))
	body = rawjson.Set(body, "store", []byte("false"))
	if d.Tool != nil {
		body = rawjson.Set(body, "tools", rawjson.Array(rawjson.SetText(openai.Function(d.Tool), "type", "function")))
	}
	return body
}

// Answer implements wire.Protocol.
func (Protocol) Answer(id string, messages [][]byte, u wire.Usage) []byte {
	output := rawjson.Map(rawjson.Array(messages...), func(_ int, item []byte) []byte { return outputItem(item) })
	return fmt.Appendf(nil, `{"id":%q,"status":"completed","output":%s,"usage":{"input_tokens":%d,"output_tokens":%d,`+
		`"input_tokens_details":{"cached_tokens":%d,"cache_write_tokens":%d}}}`, id, output, u.Prompt, u.Output, u.Cached, u.Written)
}

// outputItem spells out a message that an agent echoed in short form.
func outputItem(item []byte) []byte {
	if rawjson.Get(item, "role") == nil {
		return item
	}
	if content := rawjson.Get(item, "content"); rawjson.IsString(content) {
		item = rawjson.Set(item, "content", rawjson.Array(rawjson.Set(rawjson.Strings("type", "output_text"), "text", content)))
	}
	return rawjson.SetText(item, "type", "message")
}

package bench

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/stateproxy/stateproxy/tokenize"
)

// exchange is one reply of the model, and then the results.
type exchange []json.RawMessage

// history is an agent's messages, divided as the proxy divides them.
type history struct {
	opening   []json.RawMessage
	exchanges []exchange
}

func divide(messages []json.RawMessage) (h history) {
	for _, message := range messages {
		switch last := len(h.exchanges) - 1; {
		case gjson.GetBytes(message, "role").Str == "assistant":
			h.exchanges = append(h.exchanges, exchange{message})
		case last < 0:
			h.opening = append(h.opening, message)
		default:
			h.exchanges[last] = append(h.exchanges[last], message)
		}
	}
	return h
}

// prompt is the opening with notes after its last message, and then the
// exchanges but for the first cut.
func (h history) prompt(notes string, cut int) []json.RawMessage {
	messages := slices.Clone(h.opening)
	if task := &messages[len(messages)-1]; notes != "" {
		*task = withText(*task, textOf(*task)+"\n\n"+notes)
	}
	for _, e := range h.exchanges[cut:] {
		messages = append(messages, e...)
	}
	return messages
}

func textOf(message json.RawMessage) string { return gjson.GetBytes(message, "content").Str }

func withText(message json.RawMessage, text string) json.RawMessage {
	changed, _ := sjson.SetBytes(message, "content", text) // It fails only on an empty path.
	return changed
}

// action is the reply's text and calls.
func (e exchange) action() string {
	text := textOf(e[0])
	for _, call := range gjson.GetBytes(e[0], "tool_calls.#.function").Array() {
		text += "\n" + call.Get("name").Str + " " + call.Get("arguments").Str
	}
	return text
}

func (e exchange) result() string {
	var texts []string
	for _, message := range e[1:] {
		texts = append(texts, textOf(message))
	}
	return strings.Join(texts, "\n")
}

func (e exchange) tokens() int {
	// A role and its delimiters.
	const framing = 4
	return tokenize.Count(e.action()) + tokenize.Count(e.result()) + framing*len(e)
}

package scripted

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/stateproxy/stateproxy/tokenize"
)

const (
	// framingTokens stands for a chat template's delimiters around a message.
	framingTokens = 2
	// attachmentTokens is OpenAI's charge for a 1024×1024 image.
	attachmentTokens = 765
)

// params holds the top-level members of a request.
type params map[string]gjson.Result

// set reports whether a member is present and not null.
func (p params) set(name string) bool { return p[name].Type != gjson.Null }

// segment is part of a prompt as a model reads it: no ids, no JSON framing.
type segment struct {
	text   string
	tokens int
}

// item is one chat message, or one Responses input item.
type item struct {
	Message
	segment
	json gjson.Result
	// kind is the type of a Responses item, and "message" in chat.
	kind        string
	partTypes   []string
	attachments []string
}

type toolList struct {
	tools []Tool
	segment
}

// parser remembers what it parsed and counted, because each request repeats
// nearly all of the one before.
type parser struct {
	chatItems, responseItems memo[*item]
	tools                    memo[toolList]
	wireMessages             memo[*wireMessage]
	// stored holds output items by id, for item_reference.
	stored memo[string]
}

func (p *parser) parse(r *Request) *Refusal {
	// Real agents send lone surrogates. A repeated key is an error.
	if !jsontext.Value(r.Body).IsValid(jsontext.AllowInvalidUTF8(true)) {
		return refusef(ruleSchema, "We could not parse the JSON body of your request.")
	}
	r.params = gjson.ParseBytes(r.Body).Map()
	r.Model, r.Stream = r.params["model"].Str, r.params["stream"].Bool()
	r.MaxTokens = int(cmp.Or(r.params["max_completion_tokens"].Int(), r.params["max_output_tokens"].Int(), r.params["max_tokens"].Int()))

	if tools := r.params["tools"]; tools.IsArray() {
		list := p.tools.load(tools.Raw, parseTools)
		r.Tools, r.toolText = list.tools, list.segment
	}
	if r.Protocol == Responses {
		if refusal := p.parseInput(r); refusal != nil {
			return refusal
		}
	} else if messages := r.params["messages"]; messages.IsArray() {
		for _, m := range messages.Array() {
			r.items = append(r.items, p.chatItems.load(m.Raw, parseChatMessage))
		}
	}
	r.assemble()
	return nil
}

func (p *parser) parseInput(r *Request) *Refusal {
	add := func(raw string) { r.items = append(r.items, p.responseItems.load(raw, parseResponseItem)) }
	if instructions := r.params["instructions"]; instructions.Str != "" {
		add(`{"role":"system","content":` + instructions.Raw + `}`)
	}
	input := r.params["input"]
	if input.Type == gjson.String {
		add(`{"role":"user","content":` + input.Raw + `}`)
		return nil
	}
	for _, element := range input.Array() {
		add(element.Raw)
		if element.Get("type").Str == "additional_tools" {
			r.Tools = slices.Concat(r.Tools, p.tools.load(element.Get("tools").Raw, parseTools).tools)
		}
		if last := r.items[len(r.items)-1]; last.kind == "item_reference" {
			raw, found := p.stored.get(last.id())
			if !found {
				return refusef("item-not-stored", "Item with id '%s' not found.", last.id())
			}
			r.items = r.items[:len(r.items)-1]
			add(raw)
		}
	}
	return nil
}

func (p *parser) store(r *Request, output []object) {
	if r.params["store"].Type == gjson.False {
		return
	}
	for _, o := range output {
		raw := string(encode(o))
		p.stored.put(fmt.Sprint(o["id"]), raw, len(raw))
	}
}

// assemble derives Messages and PromptTokens from the items.
func (r *Request) assemble() {
	r.Messages, r.PromptTokens = make([]Message, 0, len(r.items)), r.toolText.tokens
	for _, it := range r.items {
		r.PromptTokens += it.tokens
		last := len(r.Messages) - 1
		switch {
		case it.Role == "":
		case r.Protocol == Responses && it.Role == "assistant" && last >= 0 && r.Messages[last].Role == "assistant":
			m := &r.Messages[last]
			m.Text, m.Reasoning = joinLines(m.Text, it.Text), joinLines(m.Reasoning, it.Reasoning)
			m.Calls = append(m.Calls[:len(m.Calls):len(m.Calls)], it.Calls...)
		default:
			r.Messages = append(r.Messages, it.Message)
		}
	}
}

func parseChatMessage(raw string) *item {
	m := gjson.Parse(raw)
	it := &item{json: m, kind: "message"}
	it.Role, it.CallID, it.Reasoning = m.Get("role").Str, m.Get("tool_call_id").Str, m.Get("reasoning_content").Str
	it.readContent(m.Get("content"))
	for _, c := range m.Get("tool_calls").Array() {
		call := Call{ID: c.Get("id").Str, Name: c.Get("function.name").Str, Arguments: c.Get("function.arguments").Str}
		if c.Get("type").Str == "custom" {
			call.Name, call.Arguments, call.Custom = c.Get("custom.name").Str, c.Get("custom.input").Str, true
		}
		it.Calls = append(it.Calls, call)
	}
	return it.render()
}

func parseResponseItem(raw string) *item {
	m := gjson.Parse(raw)
	it := &item{json: m, kind: cmp.Or(m.Get("type").Str, "message")}
	switch it.kind {
	case "message":
		it.Role = m.Get("role").Str
		it.readContent(m.Get("content"))
	case "reasoning":
		it.Role = "assistant"
		for _, part := range m.Get("summary.#.text").Array() {
			it.Reasoning = joinLines(it.Reasoning, part.Str)
		}
	case "function_call":
		it.Role, it.Calls = "assistant", []Call{{ID: m.Get("call_id").Str, Name: m.Get("name").Str, Arguments: m.Get("arguments").Str}}
	case "custom_tool_call":
		it.Role, it.Calls = "assistant", []Call{{ID: m.Get("call_id").Str, Name: m.Get("name").Str, Arguments: m.Get("input").Str, Custom: true}}
	case "function_call_output", "custom_tool_call_output":
		it.Role, it.CallID = "tool", m.Get("call_id").Str
		it.readContent(m.Get("output"))
	default:
		it.segment = segment{raw, tokenize.Count(raw)}
		return it
	}
	return it.render()
}

func (it *item) id() string { return it.json.Get("id").Str }

func (it *item) readContent(content gjson.Result) {
	if !content.IsArray() {
		it.Text = content.Str
		return
	}
	for _, part := range content.Array() {
		it.partTypes = append(it.partTypes, part.Get("type").Str)
		if text := part.Get("text"); text.Exists() {
			it.Text = joinLines(it.Text, text.Str)
		} else {
			it.attachments = append(it.attachments, digest(part.Raw))
		}
	}
}

func (it *item) render() *item {
	text := joinLines(joinLines(it.Role, it.Reasoning), it.Text)
	// Some providers take tools in a system message.
	text = joinLines(text, it.json.Get("tools").Raw)
	for _, call := range it.Calls {
		text += "\n" + call.Name + " " + call.Arguments
	}
	it.tokens = tokenize.Count(text) + framingTokens + attachmentTokens*len(it.attachments)
	it.text = text + strings.Join(it.attachments, "")
	return it
}

func parseTools(raw string) toolList {
	var list toolList
	for _, t := range gjson.Parse(raw).Array() {
		kind := t.Get("type").Str
		if kind == "namespace" {
			list.tools = append(list.tools, parseTools(t.Get("tools").Raw).tools...)
			continue
		}
		if nested := t.Get(gjson.Escape(kind)); nested.IsObject() {
			t = nested
		}
		tool := Tool{Type: kind, Name: t.Get("name").Str, Description: t.Get("description").Str, Strict: t.Get("strict").Bool()}
		if schema := t.Get("parameters"); schema.Type != gjson.Null {
			tool.Parameters = schema.Raw
		}
		list.tools = append(list.tools, tool)
		list.text += t.Get("@ugly").Raw + "\n"
	}
	list.tokens = tokenize.Count(list.text)
	return list
}

func joinLines(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "\n" + b
}

func digest(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:12])
}

// memoBytes is the size of the source text in one generation of a memo.
const memoBytes = 32 << 20

// memo is a map that forgets what two generations have not used.
type memo[V any] struct {
	mu       sync.Mutex
	now, old map[string]V
	bytes    int
}

func (m *memo[V]) load(key string, compute func(string) V) V {
	m.mu.Lock()
	v, current := m.now[key]
	aged := false
	if !current {
		v, aged = m.old[key]
	}
	m.mu.Unlock()
	if current {
		return v
	}
	key = strings.Clone(key) // The original would keep its whole request alive.
	if !aged {
		v = compute(key)
	}
	m.put(key, v, len(key))
	return v
}

func (m *memo[V]) get(key string) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	v, found := m.now[key]
	if !found {
		v, found = m.old[key]
	}
	return v, found
}

func (m *memo[V]) put(key string, v V, size int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.now == nil || m.bytes > memoBytes {
		m.old, m.now, m.bytes = m.now, map[string]V{}, 0
	}
	m.now[key] = v
	m.bytes += size
}

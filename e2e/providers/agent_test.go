package providers

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/stateproxy/stateproxy/internal/sim/scripted"
)

// agent resends its whole history, with every reply as it came.
type agent struct {
	path, model string
	header      http.Header
	// tools are JSON objects, and params JSON members.
	tools, params, history []string
	// echo, if set, changes a message or item before it joins the history.
	echo func(gjson.Result) string
	// encode, if set, gives the request's content encoding.
	encode func(string) string
	// replies are all that the agent was sent.
	replies []reply
}

const readSchema = `{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"],"additionalProperties":false}`

func newAgent(api scripted.Protocol) agent {
	a := agent{
		path: "/v1/chat/completions", model: "scripted", header: http.Header{"Authorization": {"Bearer test-key"}, "Content-Type": {"application/json"}},
		tools:   []string{function(api, `"name":"read","parameters":`+readSchema)},
		history: []string{`{"role":"system","content":"Be brief."}`, `{"role":"user","content":"Read every page."}`},
	}
	if api == scripted.Responses {
		a.path, a.tools = "/v1/responses", []string{function(api, `"name":"read","strict":false,"parameters":`+readSchema)}
	}
	return a
}

func function(api scripted.Protocol, members string) string {
	if api == scripted.Chat {
		return `{"type":"function","function":{` + members + `}}`
	}
	return `{"type":"function",` + members + `}`
}

type reply struct {
	*http.Response
	body string
	// broken is set where the connection broke.
	broken bool
	events []gjson.Result
	// items are the assistant's message, or the response's output.
	items []gjson.Result
}

func (p reply) action() string { return p.Header.Get("X-Stateproxy-Action") }

func (r *rig) list() string {
	if r.api == scripted.Chat {
		return "messages"
	}
	return "input"
}

func (r *rig) request() string {
	members := []string{fmt.Sprintf(`"model":%q,"stream":%v,%q:[%s]`, r.model, r.stream, r.list(), strings.Join(r.history, ","))}
	if r.tools != nil {
		members = append(members, `"tools":[`+strings.Join(r.tools, ",")+`]`)
	}
	return "{" + strings.Join(append(members, r.params...), ",") + "}"
}

// post sends the history and judges nothing, except that no patch comes back.
func (r *rig) post() reply {
	r.Helper()
	if r.url == "" {
		r.start()
	}
	body := r.request()
	if r.encode != nil {
		body = r.encode(body)
	}
	request, err := http.NewRequest(http.MethodPost, r.url+r.path, strings.NewReader(body))
	r.must(err)
	request.Header = r.header
	response, err := http.DefaultClient.Do(request)
	r.must(err)
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	if r.proxy != nil {
		r.must(r.proxy.Flush(r.Context()))
	}
	got := reply{Response: response, body: string(read), broken: err != nil}
	for line := range strings.Lines(got.body) {
		if data, ok := strings.CutPrefix(strings.TrimSpace(line), "data: "); ok && data != "[DONE]" {
			r.want(gjson.Valid(data), "an event is not JSON: %s", got.body)
			got.events = append(got.events, gjson.Parse(data))
		}
	}
	r.replies = append(r.replies, got)
	r.wantHidden(got.body)
	return got
}

func (r *rig) wantHidden(text string) {
	r.Helper()
	own := strings.Contains(strings.Join(r.tools, ""), "state_patch")
	for _, mark := range []string{secret, "state_patch", "<recall>"} {
		r.want(!strings.Contains(text, mark) || own && mark == "state_patch", "the agent saw %s in %s", mark, text)
	}
}

// step wants a valid reply, and answers it.
func (r *rig) step() reply {
	r.Helper()
	got := r.post()
	r.want(got.StatusCode == http.StatusOK && !got.broken, "status %d: %s", got.StatusCode, got.body)
	switch {
	case r.api == scripted.Responses && r.stream:
		got.items = r.readEvents(got)
	case r.api == scripted.Responses:
		got.items = gjson.Get(got.body, "output").Array()
	case r.stream:
		got.items = []gjson.Result{joinChunks(got.events)}
	default:
		got.items = gjson.Get(got.body, "choices.0.message").Array()
	}
	page := fmt.Sprintf("Page %d. %s", len(r.replies), strings.Repeat("And so it goes on. ", 60))
	var results []string
	for _, item := range got.items {
		r.wantHidden(item.Raw)
		if r.history = append(r.history, item.Raw); r.echo != nil {
			r.history[len(r.history)-1] = r.echo(item)
		}
		for _, id := range item.Get("tool_calls.#.id").Array() {
			results = append(results, fmt.Sprintf(`{"role":"tool","tool_call_id":%s,"content":%q}`, id.Raw, page))
		}
		if id := item.Get("call_id"); id.Exists() {
			results = append(results, fmt.Sprintf(`{"type":"%s_output","call_id":%s,"output":%q}`, item.Get("type"), id.Raw, page))
		}
	}
	if results == nil {
		results = []string{fmt.Sprintf(`{"role":"user","content":%q}`, page)}
	}
	r.history = append(r.history, results...)
	return got
}

// joinChunks builds a message as a tolerant client does: strings are joined, and
// a call begins with a new id.
func joinChunks(chunks []gjson.Result) gjson.Result {
	message, calls, id := "{}", 0, ""
	for _, chunk := range chunks {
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
	return gjson.Parse(message)
}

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

// readEvents holds a Responses stream to what the SDKs' helpers rely on.
func (r *rig) readEvents(got reply) (items []gjson.Result) {
	r.Helper()
	var joined []string
	for i, event := range got.events {
		kind, index := event.Get("type").Str, int(event.Get("output_index").Int())
		r.want(event.Get("sequence_number").Int() == int64(i) && (i == 0) == (kind == "response.created"), "event %d is out of order: %s", i, got.body)
		if kind == "response.output_item.added" {
			r.want(index == len(joined), "an output index is skipped: %s", got.body)
			joined = append(joined, "")
		}
		r.want(index < len(joined) || !event.Get("output_index").Exists(), "an item was not announced: %s", got.body)
		switch kind {
		case "response.output_text.delta", "response.function_call_arguments.delta":
			joined[index] += event.Get("delta").Str
		case "response.output_item.done":
			item := event.Get("item")
			whole := item.Get("arguments").Str + item.Get("content.0.text").Str
			r.want(joined[index] == "" || joined[index] == whole, "deltas give %q, but the item %q", joined[index], whole)
			items = append(items, item)
		}
	}
	r.wantHidden(strings.Join(joined, ""))
	final := got.events[len(got.events)-1].Get("response.output")
	r.want(final.IsArray() && len(items) == len(joined) && fmt.Sprint(final.Array()) == fmt.Sprint(items), "the last event disagrees with the others: %s", got.body)
	return items
}

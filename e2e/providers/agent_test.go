package providers

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stateproxy/stateproxy/internal/testkit/testagent"
)

// agent is the test agent, with every reply checked and kept.
type agent struct {
	testagent.Agent
	path string
	// echo, if set, changes a message or item before it joins the history.
	echo func(gjson.Result) string
	// encode, if set, gives the request's content encoding.
	encode func(string) string
	// replies are all that the agent was sent.
	replies []reply
}

const readSchema = `{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"],"additionalProperties":false}`

func newAgent(v variant) agent {
	read := `"name":"read","parameters":` + readSchema
	if v.protocol == testagent.Responses {
		read += `,"strict":false` // there a closed schema is strict unless it says otherwise
	}
	return agent{path: v.protocol.Path(), Agent: testagent.Agent{
		Protocol: v.protocol, Stream: v.stream, Model: "scripted",
		Header:  http.Header{"Authorization": {"Bearer test-key"}, "Content-Type": {"application/json"}},
		Tools:   []string{v.protocol.Function(read)},
		History: []string{`{"role":"system","content":"Be brief."}`, `{"role":"user","content":"Read every page."}`},
	}}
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

// post sends the history and judges nothing, except that no patch comes back.
func (r *rig) post() reply {
	r.Helper()
	if r.url == "" {
		r.start()
	}
	body := r.Body()
	if r.encode != nil {
		body = r.encode(body)
	}
	response, err := r.Post(r.Context(), r.url+r.path, body)
	r.must(err)
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	if r.proxy != nil {
		r.must(r.proxy.Flush(r.Context()))
	}
	got := reply{Response: response, body: string(read), broken: err != nil}
	got.events = testagent.Events(got.body)
	for _, event := range got.events {
		r.want(gjson.Valid(event.Raw), "an event is not JSON: %s", got.body)
	}
	r.replies = append(r.replies, got)
	r.wantHidden(got.body)
	return got
}

func (r *rig) wantHidden(text string) {
	r.Helper()
	own := strings.Contains(strings.Join(r.Tools, ""), "state_patch")
	for _, mark := range []string{secret, "state_patch", "<recall>"} {
		r.want(!strings.Contains(text, mark) || own && mark == "state_patch", "the agent saw %s in %s", mark, text)
	}
}

// step wants a valid reply, and answers it.
func (r *rig) step() reply {
	r.Helper()
	got := r.post()
	r.want(got.StatusCode == cmp.Or(r.options.Delivery.Status, http.StatusOK) && !got.broken, "status %d: %s", got.StatusCode, got.body)
	items, err := r.Read(got.body)
	// Some providers end with [DONE] and no finish reason, and the proxy adds none.
	r.want(err == nil || errors.Is(err, testagent.ErrUnfinished) && strings.HasSuffix(got.body, done), "%v: %s", err, got.body)
	got.items = items
	if r.Protocol == testagent.Responses && r.Stream {
		r.wantOrderlyEvents(got)
	}
	for _, item := range items {
		r.wantHidden(item.Raw)
		echo := item.Raw
		if r.echo != nil {
			echo = r.echo(item)
		}
		r.History = append(r.History, echo)
	}
	page := fmt.Sprintf("Page %d. %s", len(r.replies), strings.Repeat("And so it goes on. ", 60))
	r.History = append(r.History, r.Answer(items, func() string { return page })...)
	return got
}

// wantOrderlyEvents holds a Responses stream to what the SDKs' helpers rely on.
func (r *rig) wantOrderlyEvents(got reply) {
	r.Helper()
	var items []gjson.Result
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
}

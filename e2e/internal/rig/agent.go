//go:build linux

package rig

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

type object = map[string]any

func encode(v any) json.RawMessage {
	text, _ := json.Marshal(v) // only maps, strings and valid JSON get here
	return text
}

// Agent reads page after page with a tool, and resends its whole history. All
// agents have the same task and name no session, so that only their histories
// tell them apart.
type Agent struct {
	Client *http.Client
	Header http.Header
	// Responses chooses that API over Chat Completions.
	Responses, Stream bool
	// Note follows the fact on its line, and so enters Σ. Filler does not.
	Note, Filler string

	// Steps counts replies, and Action and Session are the last one's headers.
	Steps           int
	Action, Session string

	name    string
	history []json.RawMessage
}

// ErrWrongReply marks a reply that looked whole and was not what the model said.
var ErrWrongReply = errors.New("wrong reply")

// StatusError is a reply other than 200.
type StatusError struct{ Answer }

func (e StatusError) Error() string { return e.Status + ": " + e.Text }

// NewAgent asks for the given mode, or for the server's if that is empty.
func NewAgent(mode string) *Agent {
	return &Agent{
		Client: http.DefaultClient, name: rand.Text()[:10],
		Header:  http.Header{"Authorization": {"Bearer shared-test-key"}, "X-Stateproxy-Mode": {mode}, "Content-Type": {"application/json"}},
		Filler:  Prose(300),
		history: []json.RawMessage{encode(object{"role": "user", "content": "Read every page."})},
	}
}

// Prose is text of about that many tokens.
func Prose(tokens int) string { return strings.Repeat("the quick brown fox. ", tokens/5) }

// Compacted reports whether the last request was.
func (a *Agent) Compacted() bool { return a.Action == "compacted" }

// Walk takes steps that must succeed, on each base URL in turn.
func (a *Agent) Walk(t testing.TB, steps int, bases ...string) {
	t.Helper()
	for range steps {
		if err := a.Step(t.Context(), bases[a.Steps%len(bases)]); err != nil {
			t.Fatalf("step %d: %v", a.Steps+1, err)
		}
	}
}

// Step makes one request to base, which lacks /v1. After an error it can be tried again.
func (a *Agent) Step(ctx context.Context, base string) error {
	path, body := a.request()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+path, bytes.NewReader(encode(body)))
	if err != nil {
		return err
	}
	request.Header = a.Header.Clone()
	request.Header.Set(headerAgent, a.name)
	request.Header.Set(headerSteps, strconv.Itoa(a.Steps))
	response, err := a.Client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return StatusError{Answer{response, string(text)}}
	}
	id, arguments, err := a.readCall(string(text))
	if err != nil {
		return err
	}
	if id == "" || arguments != pageArguments(a.Steps+1) || bytes.Contains(text, []byte("FACT-")) {
		return fmt.Errorf("%w at step %d: %s", ErrWrongReply, a.Steps+1, text)
	}
	a.Action, a.Session = response.Header.Get("X-Stateproxy-Action"), response.Header.Get("X-Stateproxy-Session")
	a.runTool(id, arguments)
	return nil
}

func (a *Agent) request() (path string, body object) {
	tool := object{"name": "read", "parameters": object{"type": "object", "properties": object{"page": object{"type": "integer"}}}}
	body = object{"model": "scripted", "stream": a.Stream}
	if a.Responses {
		tool["type"] = "function"
		maps.Copy(body, object{"input": a.history, "tools": []object{tool}, "store": false})
		return "/v1/responses", body
	}
	maps.Copy(body, object{"messages": a.history, "tools": []object{{"type": "function", "function": tool}}})
	return "/v1/chat/completions", body
}

func (a *Agent) runTool(id, arguments string) {
	a.Steps++
	result := Fact(a.name, a.Steps) + a.Note + "\n" + a.Filler
	call := object{"name": "read", "arguments": arguments}
	if a.Responses {
		call["type"], call["call_id"] = "function_call", id
		a.history = append(a.history, encode(call), encode(object{"type": "function_call_output", "call_id": id, "output": result}))
		return
	}
	a.history = append(a.history,
		encode(object{"role": "assistant", "tool_calls": []object{{"id": id, "type": "function", "function": call}}}),
		encode(object{"role": "tool", "tool_call_id": id, "content": result}))
}

func (a *Agent) readCall(reply string) (id, arguments string, err error) {
	switch {
	case a.Stream:
		return streamedCall(reply)
	case !gjson.Valid(reply):
		return "", "", errors.New("the reply is not JSON")
	case a.Responses:
		return gjson.Get(reply, "output.0.call_id").Str, gjson.Get(reply, "output.0.arguments").Str, nil
	}
	call := gjson.Get(reply, "choices.0.message.tool_calls.0")
	return call.Get("id").Str, call.Get("function.arguments").Str, nil
}

// streamedCall reads either API's events. A stream that ends cleanly with
// neither its last event nor an error gives no call, which is a wrong reply.
func streamedCall(stream string) (id, arguments string, err error) {
	finished := false
	for line := range strings.Lines(stream) {
		event := gjson.Parse(strings.TrimPrefix(line, "data: "))
		switch kind := event.Get("type").Str; {
		case kind == "error" || kind == "response.failed" || event.Get("error").IsObject():
			return "", "", fmt.Errorf("the stream reported an error: %s", line)
		case kind == "response.completed":
			call := event.Get("response.output.0")
			return call.Get("call_id").Str, call.Get("arguments").Str, nil
		}
		call := event.Get("choices.0.delta.tool_calls.0")
		id, arguments = cmp.Or(id, call.Get("id").Str), arguments+call.Get("function.arguments").Str
		finished = finished || event.Get("choices.0.finish_reason").Str != ""
	}
	if !finished {
		return "", "", nil
	}
	return id, arguments, nil
}

package doctor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/internal/wire/chat"
	"github.com/stateproxy/stateproxy/internal/wire/responses"
	"github.com/stateproxy/stateproxy/internal/wire/sse"
	"github.com/stateproxy/stateproxy/proxy"
)

// question is one request, in either protocol.
type question struct {
	mode proxy.Mode
	// turns alternate between the user and the assistant.
	turns        []string
	tool, stream bool
}

// answer is the reply, and the ledger's rows for all the calls behind it.
type answer struct {
	wire.Reply
	streamed bool
	rows     []baseline.Call
}

const (
	toolName = "open_locker"
	tool     = `"name":"` + toolName + `","description":"Opens a locker.",` +
		`"parameters":{"type":"object","properties":{"number":{"type":"integer"}},"required":["number"]}`
)

func (e *examination) encode(q question) (protocol wire.Protocol, path string, body []byte) {
	protocol, path = chat.Protocol{}, "/v1/chat/completions"
	body, tools := rawjson.Strings("model", e.Model), `[{"type":"function","function":{`+tool+`}}]`
	if e.Responses {
		protocol, path = responses.Protocol{}, "/v1/responses"
		body, tools = rawjson.Set(body, "store", []byte("false")), `[{"type":"function",`+tool+`}]`
	}
	var messages [][]byte
	for i, text := range q.turns {
		messages = append(messages, protocol.Message([]compactor.Role{compactor.User, compactor.Assistant}[i%2], text))
	}
	body = rawjson.Set(body, protocol.List(), rawjson.Array(messages...))
	if q.tool {
		body = rawjson.Set(body, "tools", []byte(tools))
	}
	if q.stream {
		body = rawjson.Set(body, "stream", []byte("true"))
	}
	return protocol, path, body
}

func (e *examination) ask(ctx context.Context, q question) (a answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	protocol, path, body := e.encode(q)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url+path, bytes.NewReader(body))
	if err != nil {
		return a, err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Stateproxy-Mode": {string(q.mode)}, "X-Stateproxy-Token": {e.token}}
	e.takeRows()
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
	}
	a.rows = e.takeRows()
	switch {
	case ctx.Err() != nil:
		return a, fmt.Errorf("no answer within %v; raise --timeout if the model is slow to load", e.Timeout)
	case err != nil:
		return a, fmt.Errorf("the reply broke off: %w", err)
	case response.StatusCode != http.StatusOK:
		return a, fmt.Errorf("status %d: %s%s", response.StatusCode, e.quote(body), advice[response.StatusCode])
	}
	relay := protocol.NewRelay(new(bytes.Buffer))
	relay.Begin(wire.RelayOptions{})
	a.streamed = strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream")
	if status := read(relay, body, a.streamed); status != wire.Finished && status != wire.Ended {
		return a, fmt.Errorf("the answer is not a whole reply of this API: %s", e.quote(body))
	}
	a.Reply = relay.Reply()
	return a, nil
}

var advice = map[int]string{
	http.StatusUnauthorized: " (set OPENAI_API_KEY or --upstream-key-file)",
	http.StatusNotFound:     " (check --model and --api, and whether --upstream should end in /v1)",
}

func read(relay wire.Relay, body []byte, streamed bool) (status wire.Status) {
	if !streamed {
		return relay.Whole(body)
	}
	events := sse.NewReader(bytes.NewReader(body))
	for err := error(nil); err == nil; {
		err = events.Fill()
		for event, ok := events.Next(); ok && status < wire.Ended; event, ok = events.Next() {
			status = relay.Event(event)
		}
	}
	return status
}

// quote gives the start of an error's message. Some providers repeat the key in theirs.
func (e *examination) quote(body []byte) string {
	text := cmp.Or(rawjson.Text(body, "error", "message"), string(body))
	if e.key != "" {
		text = strings.ReplaceAll(text, e.key, "[key]")
	}
	return fmt.Sprintf("%.300s", strings.Join(strings.Fields(text), " "))
}

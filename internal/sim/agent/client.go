package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/envs"
)

const maxReplyBytes = 16 << 20

type reply struct {
	Content string `json:"content"`
	Calls   []struct {
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
	raw   json.RawMessage
	usage Usage
}

// StatusError is an endpoint's refusal.
type StatusError struct {
	Status int
	Body   string
}

func (e *StatusError) Error() string {
	var body struct{ Error struct{ Message string } }
	// A body in another shape is shown as it is.
	_ = json.Unmarshal([]byte(e.Body), &body)
	return fmt.Sprintf("the endpoint answered %d %s: %.400q", e.Status, http.StatusText(e.Status), cmp.Or(body.Error.Message, e.Body))
}

func (a *Agent) complete(ctx context.Context, messages []json.RawMessage, tools []envs.Tool) (*reply, error) {
	body, err := a.encode(messages, tools)
	if err != nil {
		return nil, err
	}
	data, err := a.post(ctx, body)
	if err != nil {
		return nil, err
	}
	var completion struct {
		Choices []struct{ Message json.RawMessage }
		Usage   Usage
	}
	if err := json.Unmarshal(data, &completion); err != nil || len(completion.Choices) == 0 {
		return nil, fmt.Errorf("the endpoint's answer is not a chat completion: %.200q", data)
	}
	r := &reply{raw: completion.Choices[0].Message, usage: completion.Usage}
	if err := json.Unmarshal(r.raw, r); err != nil {
		return nil, fmt.Errorf("the endpoint's message cannot be read: %w", err)
	}
	// Servers send empty messages, and empty lists of calls, that they refuse as input.
	if len(r.Calls) == 0 {
		r.raw, err = json.Marshal(map[string]string{"role": "assistant", "content": cmp.Or(r.Content, "(no reply)")})
	}
	return r, err
}

// encode copies the messages in as they are. Marshal would scan the whole
// history again at every step.
func (a *Agent) encode(messages []json.RawMessage, tools []envs.Tool) ([]byte, error) {
	fields := map[string]any{"model": a.Model}
	maps.Copy(fields, a.Extra)
	if a.Text || len(tools) == 0 {
		// Providers refuse these without tools.
		delete(fields, "tool_choice")
		delete(fields, "parallel_tool_calls")
	} else {
		fields["tools"] = describeAsFunctions(tools)
	}
	object, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	parts := make([][]byte, len(messages))
	for i, message := range messages {
		parts[i] = message
	}
	return slices.Concat(object[:len(object)-1], []byte(`,"messages":[`), bytes.Join(parts, []byte(",")), []byte("]}")), nil
}

func (a *Agent) post(ctx context.Context, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(a.BaseURL, "/")+"/chat/completions", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, a.Header)
	req.Header.Set("Content-Type", "application/json")
	if a.Key != "" {
		req.Header.Set("Authorization", "Bearer "+a.Key)
	}
	resp, err := cmp.Or(a.Client, http.DefaultClient).Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	if err == nil && resp.StatusCode != http.StatusOK {
		err = &StatusError{Status: resp.StatusCode, Body: string(data)}
	}
	return data, err
}

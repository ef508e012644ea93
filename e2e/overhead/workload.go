//go:build linux

package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
)

const (
	kb = 1000
	mb = 1000 * kb
	// A result of resultBytes makes, once escaped and with its call, an exchange of about exchangeBytes.
	resultBytes, exchangeBytes = 2450, 3 * kb
	// grownExchanges is how many of a session's last exchanges are really sent
	// one by one before it is measured. It spans more than one fold.
	grownExchanges = 36
)

const tools = `[{"type":"function","function":{"name":"read_file","description":"Read the next part of a file.",` +
	`"parameters":{"type":"object","properties":{"path":{"type":"string","description":"Relative to the repository."}},"required":["path"]}}}]`

// conversation is an agent's history, kept as the start of its next request.
// The messages come first in the body, where OpenAI's Python SDK puts them.
type conversation struct {
	text *reader
	head []byte
}

// newConversation makes up a history of about size bytes.
func newConversation(text *reader, size int) (*conversation, error) {
	task, err := text.quote(300)
	c := &conversation{text: text}
	c.head = fmt.Appendf(nil, `{"messages":[{"role":"system","content":"You review Go code. Read every file, then report."},`+
		`{"role":"user","name":"u%s","content":%s}`, rand.Text(), task)
	for err == nil && len(c.head)+exchangeBytes/2 < size {
		err = c.extend(message{Role: "assistant", Calls: []toolCall{newCall("")}})
	}
	return c, err
}

// extend echoes a reply, and adds the result of its call.
func (c *conversation) extend(reply message) error {
	if len(reply.Calls) != 1 {
		return fmt.Errorf("the reply has %d tool calls, where the upstream made one", len(reply.Calls))
	}
	echo, err := json.Marshal(reply)
	if err != nil {
		return err
	}
	result, err := c.text.quote(resultBytes)
	c.head = fmt.Appendf(c.head, `,%s,{"role":"tool","tool_call_id":%q,"content":%s}`, echo, reply.Calls[0].ID, result)
	return err
}

// body shares the conversation's memory, and so is good until that next changes.
func (c *conversation) body(model string, stream bool) []byte {
	options := ""
	if stream {
		options = `"stream":true,"stream_options":{"include_usage":true},`
	}
	body := fmt.Appendf(c.head, `],"model":%q,%s"tools":%s}`, model, options, tools)
	c.head = body[:len(c.head)]
	return body
}

// workload is warm sessions, to be used up one after another.
type workload struct {
	sessions []*conversation
	// each is how many requests a session serves before the next takes over.
	each, used int
}

func (w *workload) next() *conversation {
	w.used++
	return w.sessions[min((w.used-1)/w.each, len(w.sessions)-1)]
}

// warm prepares sessions for n requests that lie within 30% of size and average
// it, and for some spare ones after them.
func (in *instance) warm(size, n, spare int) error {
	each := min(n, (size*6/10)/exchangeBytes+1)
	count := 1
	if each < n {
		count = (n + spare + each - 1) / each
	}
	first := size - (each-1)*exchangeBytes/2
	in.workload = workload{each: each}
	for range count {
		c, err := newConversation(in.text, first-grownExchanges*exchangeBytes)
		for err == nil && len(c.head)+exchangeBytes/2 < first {
			_, err = in.ask(c)
		}
		if err != nil {
			return err
		}
		in.workload.sessions = append(in.workload.sessions, c)
	}
	return in.process.settle()
}

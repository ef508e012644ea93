//go:build linux

package main

import (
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

// conversation is an agent's history, kept as the start of its next request.
// The messages come first in the body, where OpenAI's Python SDK puts them.
type conversation struct {
	protocol protocol
	text     *reader
	head     []byte
}

// newConversation makes up a history of about size bytes.
func (in *instance) newConversation(size int) (*conversation, error) {
	task, err := in.text.quote(300)
	c := &conversation{protocol: in.protocol(), text: in.text, head: in.protocol().opening(task)}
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
	result, err := c.text.quote(resultBytes)
	c.head = c.protocol.appendExchange(c.head, reply, result)
	return err
}

// body shares the conversation's memory, and so is good until that next changes.
func (c *conversation) body(model string, stream bool) []byte {
	body := c.protocol.appendEnding(c.head, model, stream)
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
		c, err := in.newConversation(first - grownExchanges*exchangeBytes)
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

package wire

import (
	"cmp"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/wire/sse"
)

// RelayOptions say what to take out of a reply. With the zero value every byte
// is passed on as it came.
type RelayOptions struct {
	// NewFilter, if set, makes the filter for one attempt's text.
	NewFilter func() *contract.Filter
	// Parameter, if set, is the tool parameter that the agent must not see.
	Parameter string
	// HoldCalls holds tool calls until Release, and HoldAll everything.
	HoldCalls, HoldAll bool
	// Stored says that an agent may echo parts of the reply by reference.
	Stored bool
}

// Reply is one attempt's reply, read whole.
type Reply struct {
	ID, Model string
	// Text is what the agent gets, and Written what the model wrote.
	Text, Written string
	// Calls have their arguments as the model wrote them.
	Calls []compactor.Call
	// Filter is nil where the text was not filtered.
	Filter *contract.Filter
	Usage  Usage
	// Truncated is set where the model ran into its output limit.
	Truncated bool
	// Committed is set once a tool call has reached the agent.
	Committed bool
}

// OutputTokens is our own count of what the model wrote.
func (r Reply) OutputTokens() int {
	return compactor.Content{Text: cmp.Or(r.Written, r.Text), Calls: r.Calls}.Tokens()
}

// Usage is what a provider counted. Prompt is 0 if it gave no count. Prompt
// includes Cached and Written, also where the provider lists them apart.
type Usage struct {
	Prompt, Cached, Written, Output int
	HasCached, HasWritten           bool
}

// Delivery is how a reply's calls reach the agent.
type Delivery struct {
	// Arguments has one entry for each of Reply.Calls.
	Arguments []string
	// Added is the call that an envelope's action stands for, if any.
	Added *compactor.Call
}

// Status is how far an attempt has come.
type Status int

// The statuses.
const (
	Streaming Status = iota
	// Finished means that the reply is whole, though more events may follow.
	Finished
	// Ended means that the reply is whole and the stream has nothing more.
	Ended
	// Failed means that the upstream reported an error, which has been written out.
	Failed
)

// Relay turns the upstream's replies into the one that the agent gets. It
// writes to its buffer whatever may be sent now, and always holds the end of a
// reply until Release. It is not safe for concurrent use.
type Relay interface {
	// Begin starts an attempt, and drops what is held of the one before.
	Begin(options RelayOptions)
	Event(event sse.Event) Status
	// Whole takes a reply that is not streamed. It returns Ended or Failed.
	Whole(body []byte) Status
	// Reply is called once for each attempt that did not fail.
	Reply() Reply
	// Release writes the rest. It returns the reply as the agent will echo it,
	// in each form that it may take.
	Release(d Delivery) [][]compactor.Content

	// KeepAlive writes an event that adds nothing to a streamed reply.
	KeepAlive()
	// Fail writes an error event, given an error body of the protocol's own shape.
	Fail(body []byte)
}

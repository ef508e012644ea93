// Package wire holds what the protocols have in common: reading a request
// without copying it, rewriting it by splicing, and the interface through
// which a reply is relayed. Each sub-package knows one protocol's JSON.
package wire

import (
	"bytes"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/step/meter"
	"github.com/stateproxy/stateproxy/internal/wire/sse"
)

// Protocol is one API's JSON. Messages go in and come out as raw JSON.
type Protocol interface {
	// List names the request field that holds the history.
	List() string
	// Preamble names the other request fields that are part of the prompt.
	Preamble() []string
	// Inspect fills in r.Traits.
	Inspect(r *Request)
	Read(message []byte) compactor.Content

	Message(role compactor.Role, text string) []byte
	// AppendText adds text to a user message. A non-nil mark is put on the
	// content that precedes the text, as its cache_control.
	AppendText(message []byte, text string, mark []byte) []byte
	// ReplaceText replaces a result's text, and keeps its images.
	ReplaceText(message []byte, text string) []byte
	// Restore puts patches back into the messages of one exchange.
	Restore(exchange [][]byte, patches Patches, parameter string)
	// Unsign removes signed reasoning from an assistant message, and returns
	// nil if nothing is left.
	Unsign(message []byte) []byte
	// AddParameter gives a tool the patch parameter, and reports false if the
	// tool takes no JSON object that could hold it.
	AddParameter(tool []byte, name string) ([]byte, bool)

	// ReplyFields names the request fields that shape the agent's reply, which
	// a fold call does not inherit.
	ReplyFields() []string
	// Flat is a fresh request of two messages. schema may be nil.
	Flat(model, system, user string, schema []byte) []byte

	NewRelay(out *bytes.Buffer) Relay
}

// Traits are what the proxy needs to know of a request besides its history.
type Traits struct {
	MaxOutput       int
	MultipleChoices bool
	// PreviousResponse or ServerConversation is set where the server holds the
	// history, and Stored where it will keep this reply for that purpose.
	PreviousResponse, ServerConversation string
	Stored                               bool
	// Deferred is set where the reply will be fetched by another request.
	Deferred bool
	// NoMarkers is set where the reply's text cannot carry a marker, or where
	// taking one out would leave traces.
	NoMarkers bool
	// NoInline is set where something else rules an inline patch out.
	NoInline bool
	// BindsReasoning is set where signed reasoning must go when the prompt
	// before it changes.
	BindsReasoning bool
}

// Patches are the patches of one reply, where the model put them.
type Patches struct {
	Text string `json:"text,omitzero"`
	// Calls has one entry for each call, empty where it had no patch.
	Calls []string `json:"calls,omitzero"`
}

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
	Usage  meter.Reported
	// Truncated is set where the model ran into its output limit.
	Truncated bool
	// Committed is set once a tool call has reached the agent.
	Committed bool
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
	// Fail writes an error event, given OpenAI's error object.
	Fail(problem []byte)
}

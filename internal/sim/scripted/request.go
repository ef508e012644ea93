package scripted

import (
	"context"
	"net/http"
	"time"
)

// Model decides a reply from the request alone. It may be called concurrently.
type Model func(*Request) Reply

// Protocol is the API that a request came by.
type Protocol string

// The protocols.
const (
	Chat      Protocol = "chat"
	Responses Protocol = "responses"
	Messages  Protocol = "messages"
)

// The values of Request.Purpose.
const (
	PurposeAgent  = "agent"
	PurposeFold   = "fold"
	PurposeRepair = "repair"
	// PurposeRecall is the agent's request again, with recalled text after it.
	PurposeRecall = "recall"
)

// Request is what a model is sent, in any protocol. Requests share parsed
// messages and tools, so a model must not change them.
type Request struct {
	Protocol Protocol
	// Side is empty on the protocol's own endpoint.
	Side Side
	// Purpose is X-Stateproxy-Call, or PurposeAgent without that header.
	Purpose    string
	Credential string
	Header     http.Header
	Body       []byte

	Model  string
	Stream bool
	// MaxTokens is the limit on output, or 0. Only Options.DefaultMaxTokens holds replies to it.
	MaxTokens int
	// Messages holds Responses items too: instructions become a system message,
	// and neighbouring reasoning, text and calls become one assistant message.
	// In the Messages API, system comes first, and each result is a tool message.
	Messages []Message
	Tools    []Tool
	// PromptTokens counts Tools and Messages.
	PromptTokens int
	// Truncated is how many messages an Ollama engine dropped.
	Truncated int

	ctx      context.Context
	params   params
	items    []*item
	toolText segment
	reading  *reading
	path     string
	// prompt is nil unless Protocol is Messages.
	prompt *messagesPrompt
}

// Context ends when the caller hangs up.
func (r *Request) Context() context.Context { return r.ctx }

// Message is one turn. Role is system, developer, user, assistant or tool.
type Message struct {
	Role string
	// Text joins the text parts with line breaks.
	Text      string
	Reasoning string
	Calls     []Call
	// CallID names the call that a tool message answers.
	CallID string
}

// Call is a tool call. In a Reply, an empty ID is replaced by a random one.
type Call struct {
	ID        string
	Name      string
	Arguments string
	// Custom marks a call to a custom tool, whose Arguments are free text.
	Custom bool
	// Async marks a Responses call whose result may come in a later exchange.
	Async bool
}

// Tool is a declared tool.
type Tool struct {
	// Type is function, custom, or that of a provider's own tool.
	Type        string
	Name        string
	Description string
	// Parameters is the JSON schema, or empty.
	Parameters string
	Strict     bool
}

// Reply is what a model answers, and how the answer goes wrong.
type Reply struct {
	Text      string
	Reasoning string
	Calls     []Call
	// Blocks are further content blocks of a Messages reply, such as a server
	// tool's, as JSON. They stand between the text and the calls.
	Blocks []string
	// Finish replaces the finish reason, for example by "length".
	Finish string
	// OutputTokens, if set, is billed in place of the reply's own size.
	OutputTokens int
	// Header is added to the response.
	Header http.Header

	// Status, if 400 or more, makes the reply an error, which is not billed.
	// Error is its body if it is JSON, and otherwise its message.
	Status int
	Error  string

	// CutAt, if positive, breaks the connection after that many bytes of the
	// body, unless the body is no longer. CutCleanly ends the response there as
	// if it were complete.
	CutAt      int
	CutCleanly bool
	// Stall is a pause after StallAt bytes of the body, or before the status if
	// StallAt is 0. It ends when the caller hangs up.
	Stall   time.Duration
	StallAt int
}

// Say returns a model that always answers with text, and with an empty patch
// where one is asked for.
func Say(text string) Model {
	return func(r *Request) Reply { return r.WithPatch(Reply{Text: text}, "{}") }
}

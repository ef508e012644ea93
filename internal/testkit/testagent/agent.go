// Package testagent is the agent of the tests: it resends its whole history, in
// any protocol. It shares no parsing with the proxy, so that one fault cannot hide in both.
package testagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// Protocols is the list that tests loop over.
var Protocols = []Protocol{Chat, Responses, Messages}

// OpenAI is the list for what Messages does not have.
var OpenAI = []Protocol{Chat, Responses}

// Protocol is one API's JSON. All JSON is text, so that a test controls every byte.
type Protocol interface {
	fmt.Stringer
	Path() string
	HistoryField() string
	// UsualFields are the members that agents commonly add to a request.
	UsualFields(stream bool) []string
	// Function declares a tool, given members such as name and parameters.
	Function(members string) string
	// Items are the messages that a reply adds to the history.
	Items(reply gjson.Result) []gjson.Result
	StreamedItems(events []gjson.Result) ([]gjson.Result, error)
	Calls(item gjson.Result) []Call
	// Results answers each call with an observation.
	Results(calls []Call, observe func() string) []string
}

// demanding is a Protocol whose requests need more than a model and a history.
type demanding interface {
	arrange(history, fields []string) (_, _ []string)
	addHeaders(http.Header)
}

// Call is a tool call. Type is the protocol's own word for its kind.
type Call struct{ ID, Type, Arguments string }

// ErrUnfinished marks a stream with neither its last event nor an error.
var ErrUnfinished = errors.New("the stream is unfinished")

// Agent holds a conversation.
type Agent struct {
	Protocol Protocol
	Model    string
	Stream   bool
	Client   *http.Client
	Header   http.Header
	// Tools and History are JSON objects, and Fields further members of the request.
	Tools, History, Fields []string
}

// Body is the next request.
func (a *Agent) Body() string {
	history, fields := a.History, a.Fields
	if p, demands := a.Protocol.(demanding); demands {
		history, fields = p.arrange(history, fields)
	}
	members := []string{fmt.Sprintf(`"model":%q,"stream":%v,%q:[%s]`, a.Model, a.Stream, a.Protocol.HistoryField(), strings.Join(history, ","))}
	if a.Tools != nil {
		members = append(members, `"tools":[`+strings.Join(a.Tools, ",")+`]`)
	}
	return "{" + strings.Join(append(members, fields...), ",") + "}"
}

// Headers are the agent's own, and those that its protocol requires.
func (a *Agent) Headers() http.Header {
	header := http.Header{}
	maps.Copy(header, a.Header.Clone())
	if p, demands := a.Protocol.(demanding); demands {
		p.addHeaders(header)
	}
	return header
}

// Post sends a body with the agent's headers.
func (a *Agent) Post(ctx context.Context, url, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = a.Headers()
	return cmp.Or(a.Client, http.DefaultClient).Do(request)
}

// Read gives the items of a reply. With ErrUnfinished it gives those that came.
func (a *Agent) Read(reply string) ([]gjson.Result, error) {
	switch {
	case a.Stream:
		return a.Protocol.StreamedItems(Events(reply))
	case !gjson.Valid(reply):
		return nil, errors.New("the reply is not JSON")
	}
	return a.Protocol.Items(gjson.Parse(reply)), nil
}

// Answer gives the messages that follow a reply: its calls' results, or else the user's words.
func (a *Agent) Answer(items []gjson.Result, observe func() string) []string {
	var calls []Call
	for _, item := range items {
		calls = append(calls, a.Protocol.Calls(item)...)
	}
	if calls == nil {
		return []string{fmt.Sprintf(`{"role":"user","content":%s}`, quote(observe()))}
	}
	return a.Protocol.Results(calls, observe)
}

// Events are the data of a stream's events, without [DONE].
func Events(stream string) (events []gjson.Result) {
	for line := range strings.Lines(stream) {
		data, isData := strings.CutPrefix(strings.TrimSpace(line), "data: ")
		if isData && data != "[DONE]" {
			events = append(events, gjson.Parse(data))
		}
	}
	return events
}

func quote(text string) []byte { return gjson.AppendJSONString(nil, text) }

package testagent

import (
	"fmt"

	"github.com/tidwall/gjson"
)

// Responses is the Responses API.
var Responses Protocol = responses{}

type responses struct{}

func (responses) String() string                 { return "responses" }
func (responses) Path() string                   { return "/v1/responses" }
func (responses) HistoryField() string           { return "input" }
func (responses) UsualFields(bool) []string      { return []string{`"store":false`} }
func (responses) Function(members string) string { return `{` + members + `,"type":"function"}` }

func (responses) Items(reply gjson.Result) []gjson.Result { return reply.Get("output").Array() }

func (r responses) StreamedItems(events []gjson.Result) ([]gjson.Result, error) {
	for _, event := range events {
		switch event.Get("type").Str {
		case "error", "response.failed":
			return nil, fmt.Errorf("the stream reported an error: %s", event)
		case "response.completed":
			return r.Items(event.Get("response")), nil
		}
	}
	return nil, ErrUnfinished
}

func (responses) Calls(item gjson.Result) []Call {
	if !item.Get("call_id").Exists() {
		return nil
	}
	return []Call{{ID: item.Get("call_id").Str, Type: item.Get("type").Str, Arguments: item.Get("arguments").Str}}
}

func (responses) Results(calls []Call, observe func() string) (results []string) {
	for _, call := range calls {
		results = append(results, fmt.Sprintf(`{"type":"%s_output","call_id":%s,"output":%s}`, call.Type, quote(call.ID), quote(observe())))
	}
	return results
}

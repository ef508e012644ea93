package shrink

import (
	"regexp"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/compactor"
)

// kind says how far a result may be changed.
type kind int

const (
	// file may have to be quoted exactly, so it is never reformatted or pieced together.
	file kind = iota
	// observation is in a user's message, which may be a person's. Only its repeats go.
	observation
	output
)

// These err towards a file, which costs only a saving.
var (
	fileTool     = regexp.MustCompile(`(?:^|[^a-zA-Z])(?i:read|view|open|edit|write|patch|replace|file|grep|diff|blob|cat$)|Read|View|Edit|File`)
	fileArgument = regexp.MustCompile(`(?i)"(?:\w*path|\w*file|file_?name|uri)s?"\s*:|\.(?:json[lc5]?|ipynb|lock|snap|golden)\b`)
	// fileCommand prints a file, unless it follows a pipe.
	fileCommand = regexp.MustCompile(`(?i)(?:^|["';&(\n\x60=]|\\n|\|\||\b(?:sudo|xargs|exec|do|then)\s)\s*(?:[\w/]*/)?` +
		`(?:cat|bat|tac|head|tail|sed|awk|nl|less|more|type|jq|e?grep|rg|diff|get-content|open|(?:view|read)\w*|\w*editor|` +
		`git\s[^|;&]*?(?:show|diff|blame|cat-file))(?:[\s>]|"[^:])`)
)

// fileCalls says, by id, which of a message's calls may show a file. An agent
// without tools has its command in the reply's text, which counts as a call with no id.
func fileCalls(content compactor.Content, observes bool) map[string]bool {
	if observes && content.Role == compactor.Assistant {
		return map[string]bool{"": fileCommand.MatchString(content.Text)}
	}
	if content.Calls == nil {
		return nil
	}
	calls := make(map[string]bool, len(content.Calls))
	for _, call := range content.Calls {
		shows := fileTool.MatchString(call.Name) || fileArgument.MatchString(call.Arguments) || fileCommand.MatchString(call.Arguments)
		calls[strings.Clone(call.ID)] = calls[call.ID] || shows
	}
	return calls
}

// callWithin is how many messages back a result's call is looked for.
const callWithin = 256

// kindOf takes a result for a file if its call is not known.
func (e *encoder) kindOf(result compactor.Content) kind {
	for _, earlier := range slices.Backward(e.entries[max(0, len(e.entries)-callWithin):]) {
		switch showsFile, found := earlier.calls[result.Answers]; {
		case !found:
		case showsFile:
			return file
		case result.Role == compactor.User:
			return observation
		default:
			return output
		}
	}
	return file
}

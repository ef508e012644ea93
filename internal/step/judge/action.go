// Package judge compares a model's decisions with the full history and with a
// compacted prompt. It does no I/O.
//
// At each Point the model is asked three times. Point.Counts scores the answers,
// Explain says how they differ, and Summarize turns the counts of each run into
// an interval and a verdict.
package judge

import (
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
)

// Action is a reply as the agent gets it.
type Action struct {
	Text  string `json:"text,omitzero"`
	Calls []Call `json:"calls,omitzero"`
}

// Call is a tool call, without its id.
type Call struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// NewAction takes the text and calls of a wire.Reply or a compactor.Step.
func NewAction(text string, calls []compactor.Call) Action {
	if _, answer, thought := strings.Cut(text, "</think>"); thought {
		text = answer
	}
	action := Action{Text: strings.TrimSpace(text)}
	for _, call := range calls {
		action.Calls = append(action.Calls, Call{call.Name, call.Arguments})
	}
	return action
}

// String is the calls, or the text if there are none.
func (a Action) String() string {
	if len(a.Calls) == 0 {
		return a.Text
	}
	calls := make([]string, len(a.Calls))
	for i, call := range a.Calls {
		calls[i] = call.Name + " " + call.Arguments
	}
	return strings.Join(calls, "; ")
}

// Match reports whether two replies make the same decision. Calls count in any
// order, and the prose around them does not count.
func Match(a, b Action) bool {
	first, second := a.moves(), b.moves()
	if len(first)+len(second) == 0 {
		return sameProse(a.Text, b.Text)
	}
	return len(first) == len(second) && len(without(first, second)) == 0
}

// move is one thing that a reply does: a call, or a command in its text.
type move struct {
	name string
	// exact is the arguments that must be equal, and prose those that are compared as text replies are.
	exact, prose string
	// command is the shell command, and target the file or address, where there is one.
	command, target string
}

func (m move) same(other move) bool {
	return m.name == other.name && m.exact == other.exact && sameProse(m.prose, other.prose)
}

// without pairs moves off with others, and returns those that are left.
func without(moves, others []move) (left []move) {
	others = slices.Clone(others)
	for _, m := range moves {
		if i := slices.IndexFunc(others, m.same); i >= 0 {
			others = slices.Delete(others, i, i+1)
		} else {
			left = append(left, m)
		}
	}
	return left
}

func (a Action) moves() (moves []move) {
	for _, call := range a.Calls {
		moves = append(moves, readCall(call))
	}
	if len(moves) > 0 {
		return moves
	}
	for _, command := range commandsIn(a.Text) {
		moves = append(moves, readCommand(command))
	}
	return moves
}

func readCommand(command string) move {
	if rawjson.IsObject([]byte(command)) && rawjson.Valid([]byte(command)) {
		return readCall(Call{Arguments: command})
	}
	return move{name: strings.Fields(command)[0], exact: command, command: command}
}

// Names of arguments, in lower case and without separators.
var (
	commandNames = []string{"command", "cmd", "script"}
	targetNames  = []string{"path", "filepath", "file", "filename", "absolutepath", "targetfile", "url", "pattern", "query"}
	// asideNames explain or tune a call that has a command or a target. In any
	// other call they may be the point of it, as a ticket's description is.
	asideNames = []string{"description", "explanation", "justification", "reason", "summary", "timeout", "timeoutms", "yieldtimems", "maxoutputtokens", "securityrisk"}
	// thoughtNames never count.
	thoughtNames = []string{"thought", "thoughts", "thinking", "reasoning", "rationale"}
	// proseNames hold sentences for a reader, which no model words the same way twice.
	proseNames = []string{"description", "explanation", "justification", "reason", "summary", "message", "comment", "note", "body", "question", "prompt", "response"}
)

var separators = strings.NewReplacer("_", "", "-", "")

func plainName(name []byte) string { return separators.Replace(strings.ToLower(string(name))) }

func readCall(call Call) move {
	m, arguments := move{name: call.Name}, []byte(strings.TrimSpace(call.Arguments))
	if !rawjson.IsObject(arguments) || !rawjson.Valid(arguments) {
		m.exact = string(arguments)
		return m
	}
	for name, value := range rawjson.Members(arguments) {
		switch plain := plainName(name); {
		case slices.Contains(commandNames, plain):
			m.command = strings.Join(leaves(value), " ")
		case slices.Contains(targetNames, plain):
			m.target = max(m.target, rawjson.String(value))
		}
	}
	var exact, prose []string
	for name, value := range rawjson.Members(arguments) {
		switch plain, text := plainName(name), rawjson.String(value); {
		case rawjson.IsNull(value) || slices.Contains(thoughtNames, plain):
		case slices.Contains(asideNames, plain) && m.command+m.target != "":
		case slices.Contains(proseNames, plain) && len(strings.Fields(text)) > 1:
			prose = append(prose, text)
		case slices.Contains(commandNames, plain) && rawjson.IsString(value):
			exact = append(exact, string(name)+"="+string(rawjson.Quote(strings.TrimSpace(text))))
		default:
			exact = append(exact, string(name)+"="+string(rawjson.Canonical(nil, value)))
		}
	}
	slices.Sort(exact)
	m.exact, m.prose = strings.Join(exact, "\n"), strings.Join(prose, "\n")
	return m
}

// leaves are the strings and numbers in a JSON value.
func leaves(value []byte) (all []string) {
	switch {
	case rawjson.IsObject(value):
		for _, inner := range rawjson.Members(value) {
			all = append(all, leaves(inner)...)
		}
	case rawjson.IsArray(value):
		for inner := range rawjson.Elements(value) {
			all = append(all, leaves(inner)...)
		}
	case rawjson.IsString(value):
		all = []string{rawjson.String(value)}
	case !rawjson.IsNull(value) && value[0] != 't' && value[0] != 'f':
		all = []string{string(value)}
	}
	return all
}

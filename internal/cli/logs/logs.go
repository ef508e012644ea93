// Package logs rebuilds the requests behind agents' session files and tracing
// tools' exports. Each format has a file of its own.
package logs

import (
	"fmt"
	"slices"
	"time"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/wire"
)

// Record is one JSON value of a file.
type Record struct {
	Line  int
	Value []byte
}

// Call is what a log says of one model call. Its usage is zero if none was recorded.
type Call struct {
	wire.Usage
	Time time.Time
	// ID, if set, is the same in each branch or file that holds a copy of the call.
	ID string
}

// Conversation is a history that only ever grew.
type Conversation struct {
	Line     int
	Protocol wire.Protocol
	// Fields is the request body without its messages.
	Fields   []byte
	Messages [][]byte
	// Calls are keyed by the number of messages that each was sent.
	Calls map[int]Call
	// Request is set where Messages is one request, which others may extend.
	// Reply then has the answer to it, if that is known.
	Request bool
	Reply   [][]byte
}

// Skip is a part of a log that cannot be read.
type Skip struct {
	Line   int
	Reason string
}

// Log is what a file holds.
type Log struct {
	Format        string
	Conversations []Conversation
	Skipped       []Skip
	// ServerHeld counts the requests that do not hold their history.
	ServerHeld int
}

type format struct {
	name       string
	recognizes func(value []byte) bool
	read       func(log *Log, records []Record) error
}

// Langfuse comes last, since it takes any row that has messages under "input".
var formats = []format{
	{"Claude Code", isClaudeCode, readClaudeCode},
	{"Codex", isCodex, readCodex},
	{"opencode", isOpencode, readOpencode},
	{"OpenTelemetry", isSpans, readSpans},
	{"LangSmith", isLangSmith, readLangSmith},
	{"Langfuse", isLangfuse, readLangfuse},
}

// Read returns nil for a file in none of the formats.
func Read(records []Record) (*Log, error) {
	for _, f := range formats {
		if !slices.ContainsFunc(records, func(r Record) bool { return f.recognizes(r.Value) }) {
			continue
		}
		log := &Log{Format: f.name}
		if err := f.read(log, records); err != nil {
			return nil, fmt.Errorf("this %s log cannot be read: %w", f.name, err)
		}
		return log, nil
	}
	return nil, nil
}

// Recognizes reports whether value is a record in one of the formats.
func Recognizes(value []byte) bool {
	return slices.ContainsFunc(formats, func(f format) bool { return f.recognizes(value) })
}

// entry is a message of an agent's history. The first of a reply has its call.
type entry struct {
	message []byte
	call    *Call
}

// addHistory leaves out a history in which the model was never called.
func (l *Log) addHistory(line int, protocol wire.Protocol, fields []byte, history []entry) {
	c := Conversation{Line: line, Protocol: protocol, Fields: fields, Calls: map[int]Call{}}
	for i, e := range history {
		c.Messages = append(c.Messages, e.message)
		if e.call != nil {
			c.Calls[i] = *e.call
		}
	}
	if len(c.Calls) > 0 {
		l.Conversations = append(l.Conversations, c)
	}
}

// NoResult answers a tool call whose result is not in the log. Providers refuse a call without one.
const NoResult = "[no result was recorded]"

// anyOf returns the first of the named members that an object has.
func anyOf(object []byte, names ...string) []byte {
	for _, name := range names {
		if value := rawjson.Get(object, name); value != nil {
			return value
		}
	}
	return nil
}

// firstOf returns the first value that is there.
func firstOf(values ...[]byte) []byte {
	if i := slices.IndexFunc(values, func(value []byte) bool { return !rawjson.IsNull(value) }); i >= 0 {
		return values[i]
	}
	return nil
}

// setPresent sets a member, unless there is no value for it.
func setPresent(object []byte, name string, value []byte) []byte {
	if rawjson.IsNull(value) {
		return object
	}
	return rawjson.Set(object, name, value)
}

func list(array []byte) [][]byte { return slices.Collect(rawjson.Elements(array)) }

func kindOf(object []byte) string { return rawjson.Text(object, "type") }

func number(object []byte, path ...string) int {
	return max(0, rawjson.Int(rawjson.Get(object, path...)))
}

func textPart(text string) []byte { return rawjson.Strings("type", "text", "text", text) }

// timeOf reads an ISO 8601 time. The tracing tools leave out the zone of one in UTC.
func timeOf(value []byte) time.Time {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateTime + "Z07:00"} {
		if t, err := time.Parse(layout, rawjson.String(value)); err == nil {
			return t.UTC()
		}
	}
	return time.Time{}
}

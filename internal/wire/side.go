package wire

import (
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
)

// Side is an endpoint beside a protocol's own, which takes the same history.
type Side struct {
	// Suffix follows the protocol's Path.
	Suffix string
	// Counts is set where it only counts tokens. Otherwise it compacts the history.
	Counts bool
	// NewHistory names the list in the reply that the agent goes on from, if any.
	NewHistory string
}

// RestoreHistory makes the history in a side's reply what it would have been
// without the edit. The notes leave it. If the provider kept the user's
// messages, it regains the newest of those that were cut, up to budget tokens.
func (r *Request) RestoreHistory(reply []byte, side Side, e Edit, budget int) []byte {
	history := rawjson.Get(reply, side.NewHistory)
	if e.Notes == "" || !rawjson.Valid(reply) || !rawjson.IsArray(history) {
		return reply
	}
	var opening []string
	for _, m := range r.Messages[:r.End(0)] {
		opening = append(opening, r.Read(m).Text)
	}
	// A provider may shorten what it keeps, so the notes are known by their start.
	notesStart := e.Notes[:min(len(e.Notes), 100)]
	var messages [][]byte
	afterOpening, keepsUser := 0, false
	for message := range rawjson.Elements(history) {
		content := r.Protocol.Read(message)
		if content.Role == compactor.Assistant && strings.HasPrefix(content.Text, notesStart) {
			continue
		}
		keepsUser = keepsUser || content.Role == compactor.User
		if i := slices.Index(opening, content.Text); i >= 0 && afterOpening == len(messages) {
			opening = opening[i+1:]
			afterOpening++
		}
		messages = append(messages, message)
	}
	if keepsUser {
		messages = slices.Insert(messages, afterOpening, r.cutUserMessages(e, budget)...)
	}
	return rawjson.Set(reply, side.NewHistory, rawjson.Array(messages...))
}

func (r *Request) cutUserMessages(e Edit, budget int) (messages [][]byte) {
	for i := r.End(e.Cut) - 1; i >= r.End(0); i-- {
		m := r.Messages[i]
		if m.Role != compactor.User || slices.Contains(e.Kept, i) {
			continue
		}
		if budget -= r.Size(m); budget < 0 {
			break
		}
		messages = append(messages, m.Raw)
	}
	slices.Reverse(messages)
	return messages
}

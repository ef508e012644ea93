package wire

import (
	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/session"
)

// firstRun leaves out the opening messages. Conversations share those, so
// they could not predict a run's length.
const firstRun = 4

// cursor reads successive values of one field of one request.
type cursor struct {
	memo      *Memo
	footprint *footprint
	field     string
	nonce     session.Hash
	scratch   tag
	previous  *entry
	expected  lengths

	// building is the run under way. It began at runStart, after runHead.
	building *run
	runStart int
	runHead  *entry
}

// start returns a cursor for the named field. A nil memo parses everything.
func (m *Memo) start(tenant, protocol, field string, f *footprint) *cursor {
	c := &cursor{memo: m, footprint: f, field: field, previous: &entry{weight: entryWeight}}
	if m != nil {
		// The entry for no bytes remembers the length of the first value.
		if c.nonce = session.Sum(tenant, protocol, field); !c.known(nil) {
			m.add(c.scratch, c.previous, &entry{}, valueSpan, 0)
		}
	}
	return c
}

// next reads the value at the start of b, which must be an object, an array or
// a string: those end themselves, so equal bytes are the same value.
func (c *cursor) next(b []byte, read func([]byte) compactor.Content) (compactor.Message, error) {
	if n := c.expected[valueSpan]; n > 0 && n <= len(b) && (b[n-1] == '}' || b[n-1] == ']' || b[n-1] == '"') && c.known(b[:n]) {
		return c.recalled(b[:n:n])
	}
	shape := rawjson.Measure(b, 0)
	value := b[:shape.End:shape.End]
	if c.memo != nil && c.known(value) {
		return c.recalled(value)
	}
	if shape.Values > MaxEntries {
		if err := checkLists(c.field, value); err != nil {
			return compactor.Message{}, err
		}
	}
	values, err := c.footprint.admit(value, shape)
	if err != nil {
		return compactor.Message{}, err
	}
	content := read(value)
	e := &entry{summary: compactor.Summarize(content), values: values, cost: decodingCost(len(value), values), weight: entryWeight + weigh(content)}
	if c.memo != nil {
		c.memo.add(c.scratch, e, c.previous, valueSpan, len(value))
	}
	c.previous, c.expected = e, lengths{}
	return compactor.Message{Raw: value, Summary: e.summary}, nil
}

// recalled is the value that known has just moved on to.
func (c *cursor) recalled(value []byte) (compactor.Message, error) {
	return compactor.Message{Raw: value, Summary: c.previous.summary}, c.footprint.add(c.previous.values, c.previous.cost)
}

// known moves on if value has been seen, and leaves its tag in scratch.
func (c *cursor) known(value []byte) bool {
	e, expected := c.memo.find(c.tag(valueSpan, value), c.previous, valueSpan, len(value))
	if e != nil {
		c.previous, c.expected = e, expected
	}
	return e != nil
}

// tag uses another nonce for each span, so that a run never passes for a value.
func (c *cursor) tag(span int, b []byte) tag {
	size := c.memo.mac.NonceSize()
	c.memo.mac.Seal(c.scratch[:0], c.nonce[span*size:][:size], nil, b)
	return c.scratch
}

// extend is called after each message that next has read, which ends at end in
// body. It appends any known runs that follow, and returns where they end.
func (c *cursor) extend(messages []compactor.Message, body []byte, end int) ([]compactor.Message, int, error) {
	if c.memo == nil || len(messages) < firstRun {
		return messages, end, nil
	}
	if c.building != nil {
		last, member := messages[len(messages)-1], &c.building[(len(messages)-firstRun-1)%runMessages]
		member.start, member.end = end-len(last.Raw)-c.runStart, end-c.runStart
		member.entry, member.summary = c.previous, last.Summary
	}
	if (len(messages)-firstRun)%runMessages != 0 {
		return messages, end, nil
	}
	if c.building != nil {
		c.memo.add(c.tag(runSpan, body[c.runStart:end]), entryOf(c.building), c.runHead, runSpan, end-c.runStart)
	}
	for n := c.expected[runSpan]; n > 0 && end+n <= len(body) && len(messages)+runMessages <= MaxMessages; n = c.expected[runSpan] {
		e, expected := c.memo.find(c.tag(runSpan, body[end:end+n]), c.previous, runSpan, n)
		if e == nil {
			break
		}
		if err := c.footprint.add(e.values, e.cost); err != nil {
			return nil, 0, err
		}
		for _, m := range e.run {
			messages = append(messages, compactor.Message{Raw: body[end+m.start : end+m.end : end+m.end], Summary: m.summary})
		}
		c.previous, c.expected, end = e.run.last(), expected, end+n
	}
	c.building, c.runStart, c.runHead = new(run), end, c.previous
	return messages, end, nil
}

func entryOf(r *run) *entry {
	e := &entry{run: r, weight: runWeight}
	for _, member := range r {
		e.values, e.cost = e.values+member.entry.values, max(e.cost, member.entry.cost)
	}
	return e
}

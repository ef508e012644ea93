package wire

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"sync"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/session"
)

// Memo remembers the summaries of messages, and how long the message after
// each one was. A request is nearly always the previous one plus a tail, so
// most of it is recognised at the speed of a hash instead of being parsed again.
// Older messages are recognised in runs, which spares a look-up for each.
//
// A wrong hit would mean a wrong Σ. The hash is GMAC under a key that never
// leaves the process, and no tag is ever shown, so a caller cannot construct a
// collision. The nonce comes from the tenant, so tenants share no entry.
type Memo struct {
	mac cipher.AEAD

	mu sync.Mutex
	// When young is full it becomes old, and what was old is forgotten.
	young, old map[tag]*entry
	// weight is the number of summaries that young holds.
	weight int
}

// memoGeneration bounds a Memo at about 45 MB.
const memoGeneration = 1 << 16

type tag [16]byte

// entry stands for one value, or for a run of them.
type entry struct {
	summary *compactor.Summary
	run     *run
	// next has the lengths of what last followed this value.
	next lengths
}

// A span is one value, or the run that follows one.
const (
	valueSpan = iota
	runSpan
)

type lengths [2]int

const (
	runMessages = 32
	// firstRun leaves out the opening messages. Conversations share those, so
	// they could not predict a run's length.
	firstRun = 4
)

// run is runMessages messages, each with the comma before it.
type run struct {
	members [runMessages]struct {
		start, end int
		summary    *compactor.Summary
	}
	last *entry
}

// NewMemo returns an empty memo.
func NewMemo() *Memo {
	key := make([]byte, 16)
	_, _ = rand.Read(key)
	// Neither call can fail on a key of this length.
	block, _ := aes.NewCipher(key)
	mac, _ := cipher.NewGCM(block)
	return &Memo{mac: mac, young: map[tag]*entry{}}
}

// Clear forgets everything. A parse that is under way is not disturbed.
func (m *Memo) Clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.young, m.old, m.weight = map[tag]*entry{}, nil, 0
}

// find returns the entry under t, if any, and notes that it followed previous.
func (m *Memo) find(t tag, previous *entry, span, length int) (found *entry, next lengths) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found = m.young[t]; found == nil {
		if found = m.old[t]; found == nil {
			return nil, next
		}
		m.keep(t, found)
	}
	if previous.next[span] = length; found.run != nil {
		return found, found.run.last.next
	}
	return found, found.next
}

func (m *Memo) add(t tag, e, previous *entry, span, length int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.keep(t, e)
	previous.next[span] = length
}

func (m *Memo) keep(t tag, e *entry) {
	if m.weight >= memoGeneration {
		m.young, m.old, m.weight = map[tag]*entry{}, m.young, 0
	}
	if m.weight++; e.run != nil {
		m.weight += runMessages
	}
	m.young[t] = e
}

// cursor reads successive values of one field of one request.
type cursor struct {
	memo     *Memo
	nonce    session.Hash
	scratch  tag
	previous *entry
	expected lengths

	// building is the run under way. It began at runStart, after runHead.
	building *run
	runStart int
	runHead  *entry
}

// start returns a cursor for the named field. A nil memo parses everything.
func (m *Memo) start(tenant, protocol, field string) *cursor {
	c := &cursor{memo: m, previous: &entry{}}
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
		return compactor.Message{Raw: b[:n:n], Summary: c.previous.summary}, nil
	}
	n := rawjson.End(b, 0)
	value := b[:n:n]
	if c.memo != nil && c.known(value) {
		return compactor.Message{Raw: value, Summary: c.previous.summary}, nil
	}
	if _, err := rawjson.Validate(value); err != nil {
		return compactor.Message{}, err
	}
	e := &entry{summary: compactor.Summarize(read(value))}
	if c.memo != nil {
		c.memo.add(c.scratch, e, c.previous, valueSpan, n)
	}
	c.previous, c.expected = e, lengths{}
	return compactor.Message{Raw: value, Summary: e.summary}, nil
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
func (c *cursor) extend(messages []compactor.Message, body []byte, end int) ([]compactor.Message, int) {
	if c.memo == nil || len(messages) < firstRun {
		return messages, end
	}
	if c.building != nil {
		last, member := messages[len(messages)-1], &c.building.members[(len(messages)-firstRun-1)%runMessages]
		member.start, member.end, member.summary = end-len(last.Raw)-c.runStart, end-c.runStart, last.Summary
	}
	if (len(messages)-firstRun)%runMessages != 0 {
		return messages, end
	}
	if c.building != nil {
		c.building.last = c.previous
		c.memo.add(c.tag(runSpan, body[c.runStart:end]), &entry{run: c.building}, c.runHead, runSpan, end-c.runStart)
	}
	for n := c.expected[runSpan]; n > 0 && end+n <= len(body) && len(messages)+runMessages <= MaxMessages; n = c.expected[runSpan] {
		e, expected := c.memo.find(c.tag(runSpan, body[end:end+n]), c.previous, runSpan, n)
		if e == nil {
			break
		}
		for _, m := range &e.run.members {
			messages = append(messages, compactor.Message{Raw: body[end+m.start : end+m.end : end+m.end], Summary: m.summary})
		}
		c.previous, c.expected, end = e.run.last, expected, end+n
	}
	c.building, c.runStart, c.runHead = new(run), end, c.previous
	return messages, end
}

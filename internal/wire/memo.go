package wire

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"sync"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/rawjson"
	"github.com/stateproxy/stateproxy/session"
)

// Memo remembers the summaries of messages, and how long the message after
// each one was. A request is nearly always the previous one plus a tail, so
// most of it is recognised at the speed of a hash instead of being parsed again.
//
// A wrong hit would mean a wrong Σ. The hash is GMAC under a key that never
// leaves the process, and no tag is ever shown, so a caller cannot construct a
// collision. The nonce comes from the tenant, so tenants share no entry.
type Memo struct {
	mac cipher.AEAD

	mu sync.Mutex
	// When young is full it becomes old, and what was old is forgotten.
	young, old map[tag]*entry
}

// memoGeneration bounds a Memo at about 45 MB.
const memoGeneration = 1 << 16

type tag [16]byte

type entry struct {
	summary *compactor.Summary
	// nextLength is that of the value which last followed this one.
	nextLength int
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

// find returns the entry under t, if any, and notes that it followed previous.
func (m *Memo) find(t tag, previous *entry, length int) (found *entry, nextLength int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found = m.young[t]; found == nil {
		if found = m.old[t]; found == nil {
			return nil, 0
		}
		m.keep(t, found)
	}
	previous.nextLength = length
	return found, found.nextLength
}

func (m *Memo) add(t tag, e, previous *entry, length int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.keep(t, e)
	previous.nextLength = length
}

func (m *Memo) keep(t tag, e *entry) {
	if len(m.young) >= memoGeneration {
		m.young, m.old = map[tag]*entry{}, m.young
	}
	m.young[t] = e
}

// cursor reads successive values of one field of one request.
type cursor struct {
	memo     *Memo
	nonce    session.Hash
	scratch  tag
	previous *entry
	expected int
}

// start returns a cursor for the named field. A nil memo parses everything.
func (m *Memo) start(tenant, list, field string) *cursor {
	c := &cursor{memo: m, previous: &entry{}}
	if m != nil {
		// The entry for no bytes remembers the length of the first value.
		if c.nonce = session.Sum(tenant, list, field); !c.known(nil) {
			m.add(c.scratch, c.previous, &entry{}, 0)
		}
	}
	return c
}

// next reads the value at the start of b, which must be an object, an array or
// a string: those end themselves, so equal bytes are the same value.
func (c *cursor) next(b []byte, read func([]byte) compactor.Content) (compactor.Message, error) {
	if n := c.expected; n > 0 && n <= len(b) && (b[n-1] == '}' || b[n-1] == ']' || b[n-1] == '"') && c.known(b[:n]) {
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
		c.memo.add(c.scratch, e, c.previous, n)
	}
	c.previous, c.expected = e, 0
	return compactor.Message{Raw: value, Summary: e.summary}, nil
}

// known moves on if value has been seen, and leaves its tag in scratch.
func (c *cursor) known(value []byte) bool {
	c.memo.mac.Seal(c.scratch[:0], c.nonce[:c.memo.mac.NonceSize()], nil, value)
	e, expected := c.memo.find(c.scratch, c.previous, len(value))
	if e != nil {
		c.previous, c.expected = e, expected
	}
	return e != nil
}

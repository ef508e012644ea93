package wire

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"sync"
	"time"

	"github.com/stateproxy/stateproxy/compactor"
)

// Memo remembers the summaries of messages, and how long the message after
// each one was. A request is nearly always the previous one plus a tail, so
// most of it is recognised at the speed of a hash instead of being parsed again.
// Older messages are recognised in runs, which spares a look-up for each.
//
// A wrong hit would mean a wrong Σ. The hash is GMAC under a key that never
// leaves the process, and no tag is ever shown, so a caller cannot construct a
// collision. The nonce comes from the tenant, so tenants share no entry.
//
// A full memo forgets at random. Sessions take turns, so the least recently used
// entry is the next to be needed, and dropping that would make every request miss.
type Memo struct {
	mac    cipher.AEAD
	budget int

	mu      sync.Mutex
	entries map[tag]*entry
	weight  int
	// now is the sum of what Age was told.
	now time.Duration
}

const (
	// memoBudget is in bytes, and holds about half a million messages.
	memoBudget = 256 << 20
	// memoLife is how long an entry that is not used is kept.
	memoLife = 10 * time.Minute
	// sweepEntries bounds the time for which Age holds the lock.
	sweepEntries = 4096
)

type tag [16]byte

// entry stands for one value, or for a run of them.
type entry struct {
	tag     tag
	summary *compactor.Summary
	run     *run
	// next has the lengths of what last followed this value.
	next lengths
	used time.Duration
	// values and cost are for a request's footprint.
	values, cost int
	weight       int
	// inRuns counts the runs that hold this value. To forget it before them would free nothing.
	inRuns int
}

// A span is one value, or the run that follows one.
const (
	valueSpan = iota
	runSpan
)

type lengths [2]int

const runMessages = 32

// run is runMessages messages, each with the comma before it.
type run [runMessages]struct {
	start, end int
	entry      *entry
	// summary spares a request the load of each entry.
	summary *compactor.Summary
}

func (r *run) last() *entry { return r[runMessages-1].entry }

// The weights are what the allocator gives out. TestMemoStaysWithinItsBudget holds them to the heap.
const (
	entryWeight   = 144
	summaryWeight = 288
	runWeight     = entryWeight + 1152
	callWeight    = 80
	nameWeight    = 32
)

// weigh estimates the summary of c.
func weigh(c compactor.Content) int {
	weight := summaryWeight + nameWeight + len(c.Answers)
	for _, call := range c.Calls {
		weight += callWeight + len(call.ID) + len(call.Name)
	}
	for _, result := range c.Results {
		weight += callWeight + len(result.Answers)
	}
	for _, names := range [][]string{c.Sets, c.Opens, c.Closes} {
		for _, name := range names {
			weight += nameWeight + len(name)
		}
	}
	return weight
}

// NewMemo returns an empty memo.
func NewMemo() *Memo {
	key := make([]byte, 16)
	_, _ = rand.Read(key)
	// Neither call can fail on a key of this length.
	block, _ := aes.NewCipher(key)
	mac, _ := cipher.NewGCM(block)
	return &Memo{mac: mac, budget: memoBudget, entries: map[tag]*entry{}}
}

// Clear forgets everything. A parse that is under way is not disturbed.
func (m *Memo) Clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.entries, m.weight = map[tag]*entry{}, 0
}

// Age lets time pass, and forgets those of a sample of entries that have outlived their use.
func (m *Memo) Age(elapsed time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now += elapsed
	left := sweepEntries
	for _, e := range m.entries {
		if m.now-e.used > memoLife {
			m.forget(e)
		}
		if left--; left == 0 {
			return
		}
	}
}

// find returns the entry under t, if any, and notes that it followed previous.
func (m *Memo) find(t tag, previous *entry, span, length int) (found *entry, next lengths) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found = m.entries[t]; found == nil {
		return nil, next
	}
	found.used, previous.next[span] = m.now, length
	if found.run != nil {
		return found, found.run.last().next
	}
	return found, found.next
}

func (m *Memo) add(t tag, e, previous *entry, span, length int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	previous.next[span] = length
	if earlier := m.entries[t]; earlier != nil {
		m.remove(earlier)
	}
	e.tag = t
	m.insert(e)
	// Go starts each walk of a map at a random place.
	for _, victim := range m.entries {
		if m.weight <= m.budget {
			break
		}
		m.forget(victim)
	}
}

func (m *Memo) insert(e *entry) {
	e.used, m.entries[e.tag] = m.now, e
	m.weight += e.weight
	if e.run == nil {
		return
	}
	for _, member := range e.run {
		member.entry.inRuns++
		// It may have been forgotten while the run was read.
		if m.entries[member.entry.tag] == nil {
			m.insert(member.entry)
		}
	}
}

func (m *Memo) forget(e *entry) {
	if e.inRuns == 0 {
		m.remove(e)
	}
}

func (m *Memo) remove(e *entry) {
	delete(m.entries, e.tag)
	m.weight -= e.weight
	if e.run == nil {
		return
	}
	for _, member := range e.run {
		member.entry.inRuns--
	}
}

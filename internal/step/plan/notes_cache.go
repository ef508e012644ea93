package plan

import (
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/stateproxy/stateproxy/session"
)

const (
	cachedNotes      = 16_384
	cachedNotesBytes = 64 << 20
	// largestCachedNotes keeps a few sessions' images from displacing all others' text.
	largestCachedNotes = 64 << 10
)

// NotesCache spares rendering the notes again: between two folds they are the
// same for every request. It changes no plan.
type NotesCache struct {
	entries *lru.Cache[session.Hash, renderedNotes]
	bytes   *atomic.Int64
}

// NewNotesCache returns an empty cache.
func NewNotesCache() NotesCache {
	c := NotesCache{bytes: new(atomic.Int64)}
	// This fails only on a size below 1.
	c.entries, _ = lru.NewWithEvict(cachedNotes, func(_ session.Hash, notes renderedNotes) { c.bytes.Add(-notes.size()) })
	return c
}

// Purge empties the cache.
func (c NotesCache) Purge() { c.entries.Purge() }

func (c NotesCache) get(key session.Hash) (renderedNotes, bool) { return c.entries.Get(key) }

func (c NotesCache) add(key session.Hash, notes renderedNotes) {
	if notes.size() > largestCachedNotes {
		return
	}
	if present, _ := c.entries.ContainsOrAdd(key, notes); !present {
		c.bytes.Add(notes.size())
	}
	for c.bytes.Load() > cachedNotesBytes && c.entries.Len() > 0 {
		c.entries.RemoveOldest()
	}
}

func (n renderedNotes) size() int64 {
	size := len(n.text)
	for _, part := range n.attached {
		size += len(part)
	}
	return int64(size)
}

package shrink

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/stateproxy/stateproxy/compactor"
)

const (
	cacheBytes = 64 << 20
	// What an encoder holds for each message and each line, with its maps.
	entryBytes, lineBytes = 512, 48
)

// Cache spares shrinking again what a conversation's last request had. It changes no result.
type Cache struct {
	mu       sync.Mutex
	encoders *simplelru.LRU[cacheKey, *encoder]
	bytes    int
}

type cacheKey struct {
	name    string
	opening *compactor.Summary
	recall  bool
}

// NewCache returns an empty cache.
func NewCache() *Cache {
	c := &Cache{}
	// This fails only on a size below 1.
	c.encoders, _ = simplelru.NewLRU(math.MaxInt, func(_ cacheKey, e *encoder) { c.bytes -= e.size() })
	return c
}

func (e *encoder) size() int {
	return (len(e.entries)+1)*entryBytes + len(e.seen.lines)*lineBytes + e.last().bytes
}

// Shrink shrinks a prompt. Those of one conversation and one cut should have the same name.
func (c *Cache) Shrink(name string, p Prompt) Result {
	key := cacheKey{name: name, recall: p.Recall}
	if r := p.Request; p.Edit.Cut < r.Len() {
		key.opening = r.Messages[r.End(p.Edit.Cut)].Summary
	}
	e := c.take(key)
	defer c.put(key, e)
	return e.shrink(p)
}

// Clear forgets everything.
func (c *Cache) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.encoders.Purge()
}

// take gives the caller an encoder of its own, so that the work needs no lock.
func (c *Cache) take(key cacheKey) *encoder {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, found := c.encoders.Peek(key)
	if !found {
		return &encoder{}
	}
	c.encoders.Remove(key)
	return e
}

func (c *Cache) put(key cacheKey, e *encoder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.encoders.Remove(key)
	c.encoders.Add(key, e)
	for c.bytes += e.size(); c.bytes > cacheBytes && c.encoders.Len() > 1; {
		c.encoders.RemoveOldest()
	}
}

package memory

import (
	"iter"
	"math"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// itemOverhead is about what the map, the list and an item spend on one value.
const itemOverhead = 200

// cache is a map bounded in bytes whose values expire. Its caller locks.
type cache[V any] struct {
	ttl      time.Duration
	maxBytes int
	bytes    int
	items    *simplelru.LRU[string, item[V]]
}

type item[V any] struct {
	value   V
	bytes   int
	expires time.Time
}

func newCache[V any](ttl time.Duration, maxBytes int) *cache[V] {
	c := &cache[V]{ttl: ttl, maxBytes: maxBytes}
	// The bound is on bytes, not on items. NewLRU fails only on a size below 1.
	c.items, _ = simplelru.NewLRU(math.MaxInt, func(_ string, gone item[V]) { c.bytes -= gone.bytes })
	return c
}

// get returns the zero value for an absent key.
func (c *cache[V]) get(key string, now time.Time) (value V) {
	if it, found := c.items.Get(key); found && now.Before(it.expires) {
		return it.value
	}
	c.remove(key)
	return value
}

func (c *cache[V]) put(key string, value V, bytes int, now time.Time) {
	c.remove(key)
	added := item[V]{value, bytes + len(key) + itemOverhead, now.Add(c.ttl)}
	c.items.Add(key, added)
	c.bytes += added.bytes
	for c.items.Len() > 0 {
		_, oldest, _ := c.items.GetOldest()
		if c.bytes <= c.maxBytes && now.Before(oldest.expires) {
			return
		}
		c.items.RemoveOldest()
	}
}

func (c *cache[V]) remove(key string) { c.items.Remove(key) }

// all yields what has not expired, without counting as a use.
func (c *cache[V]) all(now time.Time) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range c.items.Keys() {
			if it, _ := c.items.Peek(key); now.Before(it.expires) && !yield(key, it.value) {
				return
			}
		}
	}
}

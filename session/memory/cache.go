package memory

import (
	"container/list"
	"iter"
	"time"
)

// itemOverhead is about what the map, the list and an item spend on one value.
const itemOverhead = 200

// cache is a map bounded in bytes whose values expire. Its caller locks.
type cache[V any] struct {
	ttl      time.Duration
	maxBytes int
	bytes    int
	items    map[string]*list.Element
	// byUse has the most recently used item in front.
	byUse list.List
}

type item[V any] struct {
	key     string
	value   V
	bytes   int
	expires time.Time
}

func newCache[V any](ttl time.Duration, maxBytes int) *cache[V] {
	return &cache[V]{ttl: ttl, maxBytes: maxBytes, items: map[string]*list.Element{}}
}

// get returns the zero value for an absent key.
func (c *cache[V]) get(key string, now time.Time) (value V) {
	element := c.items[key]
	if element == nil {
		return value
	}
	it := element.Value.(*item[V])
	if !now.Before(it.expires) {
		c.remove(key)
		return value
	}
	c.byUse.MoveToFront(element)
	return it.value
}

func (c *cache[V]) put(key string, value V, bytes int, now time.Time) {
	c.remove(key)
	added := &item[V]{key, value, bytes + len(key) + itemOverhead, now.Add(c.ttl)}
	c.items[key] = c.byUse.PushFront(added)
	c.bytes += added.bytes
	for c.byUse.Len() > 0 {
		oldest := c.byUse.Back().Value.(*item[V])
		if c.bytes <= c.maxBytes && now.Before(oldest.expires) {
			return
		}
		c.remove(oldest.key)
	}
}

func (c *cache[V]) remove(key string) {
	if element := c.items[key]; element != nil {
		c.bytes -= c.byUse.Remove(element).(*item[V]).bytes
		delete(c.items, key)
	}
}

// all yields what has not expired, without counting as a use.
func (c *cache[V]) all(now time.Time) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for key, element := range c.items {
			if it := element.Value.(*item[V]); now.Before(it.expires) && !yield(key, it.value) {
				return
			}
		}
	}
}

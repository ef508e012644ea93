package replay

import (
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/tokenize"
)

// leastCached is the shortest prefix that providers cache.
const leastCached = 1024

// usageOf bills a prompt of which the first shared tokens were sent before.
func usageOf(prompt, shared, output int) baseline.Usage {
	usage := baseline.Usage{Prompt: int64(prompt), Output: int64(output)}
	if shared >= leastCached {
		usage.Cached = int64(shared)
	}
	if prompt >= leastCached {
		usage.Written = usage.Prompt - usage.Cached
	}
	return usage
}

// cache is a prompt cache that matches prefixes to the token and never expires.
type cache struct {
	root  branch
	texts map[*compactor.Summary]string
}

type branch struct {
	text string
	next []*branch
}

// add stores a prompt, and returns how many of its first tokens were there.
func (c *cache) add(r *wire.Request) (shared int) {
	at := &c.root
	for _, m := range slices.Concat(r.Preamble, r.Messages) {
		text := c.text(r, m)
		if i := slices.IndexFunc(at.next, func(b *branch) bool { return b.text == text }); i >= 0 {
			at, shared = at.next[i], shared+r.Size(m)
			continue
		}
		common := 0
		for _, sibling := range at.next {
			common = max(common, commonPrefix(sibling.text, text))
		}
		shared += min(tokenize.Count(text[:common]), r.Size(m))
		at.next = append(at.next, &branch{text: text})
		at = at.next[len(at.next)-1]
	}
	return shared
}

// text is a message as a model reads it.
func (c *cache) text(r *wire.Request, m compactor.Message) string {
	if text, known := c.texts[m.Summary]; known {
		return text
	}
	content := r.Read(m)
	parts := []string{string(content.Role), content.Reasoning, content.Text}
	for _, call := range content.Calls {
		parts = append(parts, call.Name, call.Arguments)
	}
	for _, opaque := range content.Opaque {
		parts = append(parts, string(opaque))
	}
	if c.texts == nil {
		c.texts = map[*compactor.Summary]string{}
	}
	c.texts[m.Summary] = strings.TrimRight(strings.Join(parts, "\n"), "\n")
	return c.texts[m.Summary]
}

func commonPrefix(a, b string) (n int) {
	for limit := min(len(a), len(b)); n < limit && a[n] == b[n]; {
		n++
	}
	return n
}

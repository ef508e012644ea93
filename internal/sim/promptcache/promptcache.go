// Package promptcache simulates a provider's prompt cache, which matches
// prefixes to the token. To let it expire, a caller starts a new one.
package promptcache

import (
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/tokenize"
)

// Least is the shortest prefix that providers cache, in tokens.
const Least = 1024

// Bill splits a prompt whose first shared tokens were sent before.
func Bill(prompt, shared int) (cached, written int64) {
	if shared >= Least {
		cached = int64(shared)
	}
	if prompt >= Least {
		written = int64(prompt) - cached
	}
	return cached, written
}

// Node is a trie of prompts' parts. The zero value is an empty cache.
type Node struct {
	text string
	// children is sorted, so the best partial match is next to where a new
	// child belongs.
	children []*Node
}

// Descend finds or adds a prompt's next part, and says how many of its tokens were there.
func (n *Node) Descend(text string, tokens int) (next *Node, shared int) {
	i, found := slices.BinarySearchFunc(n.children, text, func(c *Node, text string) int { return strings.Compare(c.text, text) })
	if found {
		return n.children[i], tokens
	}
	common := 0
	for _, neighbour := range n.children[max(i-1, 0):min(i+1, len(n.children))] {
		common = max(common, CommonPrefix(neighbour.text, text))
	}
	n.children = slices.Insert(n.children, i, &Node{text: text})
	return n.children[i], min(tokenize.Count(text[:common]), tokens)
}

// CommonPrefix is the number of bytes with which a and b both begin.
func CommonPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

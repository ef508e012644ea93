package compactor

import (
	"unicode/utf8"

	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/tokenize"
)

// Shorten cuts the middle out of a text of the given size, leaving about limit tokens.
func Shorten(text string, tokens, limit int, recall bool) string {
	if tokens <= limit {
		return text
	}
	// The ends may be denser than the middle, so the result is measured.
	for half := int(float64(len(text)) * float64(limit) / float64(tokens) / 2); ; half = half * 3 / 4 {
		head, tail := runeStart(text, half), runeStart(text, len(text)-half)
		if half == 0 || tokenize.Count(text[:head])+tokenize.Count(text[tail:]) <= limit {
			return text[:head] + contract.Shortened(tail-head, recall) + text[tail:]
		}
	}
}

// runeStart moves i back to the start of a character.
func runeStart(text string, i int) int {
	for i > 0 && i < len(text) && !utf8.RuneStart(text[i]) {
		i--
	}
	return i
}

// Oversized returns the indexes of the results after cut that exceed limit.
func (c *Conversation) Oversized(cut, limit int) []int {
	var indexes []int
	for i := c.End(cut); i < len(c.Messages); i++ {
		m := c.Messages[i]
		// A token is at least a byte, so a short message needs no count.
		if len(m.Raw) > limit && (m.Role == Tool || len(m.results) > 0 || m.Role == User && !c.HasTools) && c.Size(m) > limit {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

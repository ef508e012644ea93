// Package tokenize counts tokens in OpenAI's o200k_base encoding, offline.
package tokenize

import (
	"hash/maphash"
	"sync/atomic"
	"unicode/utf8"
)

// maxPiece bounds what is merged at once, because merging is quadratic.
const maxPiece = 512

// Count returns the number of o200k_base tokens in text. Special tokens count
// as ordinary text. The result equals tiktoken's, except that a word, or a run
// of spaces or punctuation, longer than 512 bytes is counted in parts.
//
// Count takes linear time and is safe for concurrent use. The first call loads
// the vocabulary.
func Count(text string) int {
	total := 0
	for text != "" {
		n := pieceLen(text)
		piece := text[:n]
		for len(piece) > maxPiece {
			cut := runeStart(piece, maxPiece)
			total += countPiece(piece[:cut])
			piece = piece[cut:]
		}
		total += countPiece(piece)
		text = text[n:]
	}
	return total
}

// runeStart moves i back to the start of the character that holds it.
func runeStart(s string, i int) int {
	for j := i; j > i-utf8.UTFMax; j-- {
		if utf8.RuneStart(s[j]) {
			return j
		}
	}
	return i
}

// The cache is direct-mapped. The low bits of a piece's hash choose a slot,
// which holds the other bits and, in place of the low ones, the count. So it
// needs no lock and retains nobody's text.
const slotMask = 1<<16 - 1

var (
	cacheSeed = maphash.MakeSeed()
	cache     [slotMask + 1]atomic.Uint64
)

func countPiece(piece string) int {
	if len(piece) == 1 && piece[0] < utf8.RuneSelf {
		return 1
	}
	hash := maphash.String(cacheSeed, piece)
	slot, tag := &cache[hash&slotMask], hash&^slotMask
	if entry := slot.Load(); entry&^slotMask == tag {
		return int(entry & slotMask)
	}
	n := o200k().count(piece)
	slot.Store(tag | uint64(n))
	return n
}

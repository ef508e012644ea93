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
	if len(text) <= maxPiece {
		return countPieces(text)
	}
	// A message comes again in other bytes when a cache mark moves off it, so
	// long texts are remembered as pieces are.
	hash := maphash.String(cacheSeed, text)
	slot, tag := &cache[hash&slotMask], hash&^slotMask
	if entry := slot.Load(); entry&^slotMask == tag {
		return int(entry & slotMask)
	}
	count := countPieces(text)
	if count <= slotMask {
		slot.Store(tag | uint64(count))
	}
	return count
}

func countPieces(text string) int {
	var b batch
	for text != "" {
		n := pieceLen(text)
		piece := text[:n]
		for len(piece) > maxPiece {
			cut := runeStart(piece, maxPiece)
			b.add(piece[:cut])
			piece = piece[cut:]
		}
		b.add(piece)
		text = text[n:]
	}
	b.flush()
	return b.total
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

// batch looks pieces up together. Between two requests the cache drops out of
// the processor's, and loads that follow one another wait for memory at once.
type batch struct {
	pieces         [batchSize]string
	hashes         [batchSize]uint64
	waiting, total int
}

const batchSize = 32

func (b *batch) add(piece string) {
	if len(piece) == 1 && piece[0] < utf8.RuneSelf {
		b.total++
		return
	}
	b.pieces[b.waiting], b.hashes[b.waiting] = piece, maphash.String(cacheSeed, piece)
	if b.waiting++; b.waiting == batchSize {
		b.flush()
	}
}

func (b *batch) flush() {
	var entries [batchSize]uint64
	for i, hash := range b.hashes[:b.waiting] {
		entries[i] = cache[hash&slotMask].Load()
	}
	for i, hash := range b.hashes[:b.waiting] {
		if tag := hash &^ slotMask; entries[i]&^slotMask != tag {
			entries[i] = tag | uint64(o200k().count(b.pieces[i]))
			cache[hash&slotMask].Store(entries[i])
		}
		b.total += int(entries[i] & slotMask)
	}
	b.waiting = 0
}

package tokenize

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// class is the set of character classes of the o200k_base pattern that a
// character belongs to.
type class uint8

const (
	upper   class = 1 << iota // [\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]
	lower                     // [\p{Ll}\p{Lm}\p{Lo}\p{M}]
	number                    // \p{N}
	space                     // \s
	newline                   // [\r\n]
	symbol                    // [^\s\p{L}\p{N}]
	leader                    // [^\r\n\p{L}\p{N}]
)

func classify(r rune) class {
	switch {
	case unicode.IsLower(r):
		return lower
	case unicode.IsUpper(r), unicode.IsTitle(r):
		return upper
	case unicode.IsLetter(r):
		return upper | lower
	case unicode.IsNumber(r):
		return number
	case r == '\r', r == '\n':
		return space | newline
	case unicode.IsSpace(r):
		return space | leader
	case unicode.IsMark(r):
		return upper | lower | symbol | leader
	}
	return symbol | leader
}

var asciiClass = func() (table [utf8.RuneSelf]class) {
	for r := range table {
		table[r] = classify(rune(r))
	}
	return table
}()

// at returns the class and width of the character at s[i], or zeros at the end.
func at(s string, i int) (class, int) {
	if i >= len(s) {
		return 0, 0
	}
	if b := s[i]; b < utf8.RuneSelf {
		return asciiClass[b], 1
	}
	r, width := utf8.DecodeRuneInString(s[i:])
	return classify(r), width
}

// skip returns the end of the run of want that starts at s[i].
func skip(s string, i int, want class) int {
	for i < len(s) {
		var c class
		width := 1
		if b := s[i]; b < utf8.RuneSelf {
			c = asciiClass[b]
		} else {
			c, width = at(s, i)
		}
		if c&want == 0 {
			break
		}
		i += width
	}
	return i
}

// pieceLen returns the length of the first match in s, which is not empty, of
// the pattern that o200k_base splits text by. Its alternatives, in order:
//
//	leader? upper* lower+ contraction?
//	leader? upper+ lower* contraction?
//	number{1,3}
//	" "? symbol+ [\r\n/]*
//	space* newline+
//	space+ (?!\S)
//	space+
func pieceLen(s string) int {
	first, width := at(s, 0)
	if end := wordEnd(s, first, width); end > 0 {
		return end + contractionLen(s[end:])
	}
	if first&number != 0 {
		return numberEnd(s)
	}
	if end := symbolsEnd(s); end > 0 {
		return end
	}
	return spaceEnd(s)
}

// wordEnd matches the first two alternatives, or returns 0.
func wordEnd(s string, first class, firstWidth int) int {
	start := 0
	if first&leader != 0 {
		start = firstWidth
	}
	// A combining mark may lead a word, or be a word by itself.
	lastLower := 0
	if first&lower != 0 {
		lastLower = firstWidth
	}
	end := start
	c, width := at(s, end)
	for ; c&upper != 0; c, width = at(s, end) {
		end += width
		if c&lower != 0 {
			lastLower = end
		}
	}
	switch {
	case c&lower != 0:
		return skip(s, end, lower)
	case lastLower > 0:
		return lastLower
	case end > start:
		return end
	}
	return 0
}

func contractionLen(s string) int {
	if s == "" || s[0] != '\'' {
		return 0
	}
	for _, c := range [...]string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"} {
		if len(s) >= len(c) && strings.EqualFold(s[:len(c)], c) {
			return len(c)
		}
	}
	return 0
}

func numberEnd(s string) int {
	end := 0
	for range 3 {
		c, width := at(s, end)
		if c&number == 0 {
			break
		}
		end += width
	}
	return end
}

// symbolsEnd matches the fourth alternative, or returns 0.
func symbolsEnd(s string) int {
	start := 0
	if s[0] == ' ' {
		start = 1
	}
	end := skip(s, start, symbol)
	if end == start {
		return 0
	}
	for end < len(s) && (s[end] == '\r' || s[end] == '\n' || s[end] == '/') {
		end++
	}
	return end
}

// spaceEnd matches the last three alternatives.
func spaceEnd(s string) int {
	end, lastStart, lineEnd := 0, 0, 0
	for c, width := at(s, 0); c&space != 0; c, width = at(s, end) {
		lastStart, end = end, end+width
		if c&newline != 0 {
			lineEnd = end
		}
	}
	switch {
	case lineEnd > 0:
		return lineEnd
	case end < len(s) && lastStart > 0:
		return lastStart // The last space goes with what follows.
	}
	return end
}

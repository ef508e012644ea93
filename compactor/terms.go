package compactor

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

const (
	maxWords = 12
	// maxTerms is the width of the set in which a passage notes its terms.
	maxTerms = 64
)

// unspacedScripts put no space between words or, in Korean, before a particle.
var unspacedScripts = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan,
}

// Unicode gives the Japanese long-vowel marks to no script.
func unspaced(r rune) bool { return unicode.In(r, unspacedScripts...) || r == 'ー' || r == 'ｰ' }

// searchTerms splits a query into words, longest first. Where a script does not
// show where its words end, each pair of neighbouring characters stands for one.
func searchTerms(query string) []string {
	var words, pairs []string
	separates := func(r rune) bool { return !unicode.In(r, unicode.L, unicode.M, unicode.Nd) && r != '_' }
	// The text is searched as it is, so the query is tried with its accents both joined and apart.
	forms := norm.NFC.String(query) + " " + norm.NFD.String(query)
	for field := range strings.FieldsFuncSeq(foldCase(forms), separates) {
		for rest := characters(field); len(rest) > 0; {
			paired := strings.ContainsFunc(rest[0], unspaced)
			end := slices.IndexFunc(rest, func(c string) bool { return strings.ContainsFunc(c, unspaced) != paired })
			if end < 0 {
				end = len(rest)
			}
			if paired {
				pairs = append(pairs, pairsOf(rest[:end])...)
			} else {
				words = append(words, strings.Join(rest[:end], ""))
			}
			rest = rest[end:]
		}
	}
	return longest(append(longest(words, maxWords), pairs...), maxTerms)
}

// characters keeps each combining mark with its letter.
func characters(word string) (all []string) {
	start := 0
	for i, r := range word {
		if i > 0 && !unicode.IsMark(r) && norm.NFC.PropertiesString(word[i:]).BoundaryBefore() {
			all, start = append(all, word[start:i]), i
		}
	}
	return append(all, word[start:])
}

func pairsOf(run []string) (pairs []string) {
	// A Korean word of two syllables may be a stem of one, and a particle.
	korean := strings.ContainsFunc(run[0], func(r rune) bool { return unicode.Is(unicode.Hangul, r) })
	if len(run) == 1 || len(run) == 2 && korean {
		pairs = append(pairs, run[0])
	}
	for i := 1; i < len(run); i++ {
		pairs = append(pairs, run[i-1]+run[i])
	}
	return pairs
}

func longest(terms []string, limit int) []string {
	slices.SortFunc(terms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	terms = slices.Compact(terms)
	return terms[:min(len(terms), limit)]
}

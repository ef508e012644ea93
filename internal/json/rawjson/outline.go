package rawjson

import (
	"cmp"
	"slices"
)

// outline knows where each object and array of a text ends. A walk that used
// End instead would scan a value once for every level above it.
type outline struct {
	text []byte
	// containers are in the order of their starts.
	containers []span
}

type span struct{ start, end int }

func outlineOf(text []byte) outline {
	o := outline{text: text}
	var open []int
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = stringEnd(text, i) - 1
		case '{', '[':
			open, o.containers = append(open, len(o.containers)), append(o.containers, span{i, len(text)})
		case '}', ']':
			if last := len(open) - 1; last >= 0 {
				o.containers[open[last]].end, open = i+1, open[:last]
			}
		}
	}
	return o
}

// end is End for the value that starts at i.
func (o outline) end(i int) int {
	n, found := slices.BinarySearchFunc(o.containers, i, func(s span, start int) int { return cmp.Compare(s.start, start) })
	if !found {
		return End(o.text, i)
	}
	return min(o.containers[n].end, len(o.text))
}

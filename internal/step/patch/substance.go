package patch

import (
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/internal/json/jsontree"
)

// longValue is the size, in bytes, from which a value that is overwritten with
// a scrap counts as deleted. Short values are overwritten all the time.
const longValue = 200

// IsEmpty reports whether a valid Σ holds only blank strings, nulls and containers of those.
func IsEmpty(state []byte) bool { return blank(tree(state)) }

// Same reports whether two valid states say the same. Adding an empty field says nothing.
func Same(before, after []byte) bool { return same(tree(before), tree(after)) }

// DeletesMost reports whether more than half of before, by size, is gone from
// after. What was added makes up for nothing.
func DeletesMost(before, after []byte) bool {
	held, lost := weigh("", tree(before), tree(after))
	return lost*2 > held
}

func tree(state []byte) *jsontree.Value {
	value, _ := jsontree.Parse(state) // Σ has been validated
	return value
}

func blank(v *jsontree.Value) bool {
	switch {
	case v.Is(jsontree.Object):
		return !slices.ContainsFunc(v.Members, func(m jsontree.Member) bool { return !blank(m.Value) })
	case v.Is(jsontree.Array):
		return !slices.ContainsFunc(v.Items, func(item *jsontree.Value) bool { return !blank(item) })
	case v.Is(jsontree.String):
		return strings.TrimSpace(v.Text()) == ""
	}
	return v == nil || v.Is(jsontree.Null)
}

func same(a, b *jsontree.Value) bool {
	if !a.Is(jsontree.Object) || !b.Is(jsontree.Object) {
		return blank(a) && blank(b) || jsontree.Equal(a, b)
	}
	differs := func(m jsontree.Member) bool { return !same(a.Get(m.Name), b.Get(m.Name)) }
	deleted := func(m jsontree.Member) bool { return b.Get(m.Name) == nil && !blank(m.Value) }
	return !slices.ContainsFunc(b.Members, differs) && !slices.ContainsFunc(a.Members, deleted)
}

// weigh returns the size of the named value, and how much of that after has lost.
func weigh(name string, before, after *jsontree.Value) (held, lost int) {
	if before.Is(jsontree.Object) {
		for _, m := range before.Members {
			memberHeld, memberLost := weigh(m.Name, m.Value, after.Get(m.Name))
			held, lost = held+memberHeld, lost+memberLost
		}
		return held, lost
	}
	if blank(before) {
		return 0, 0
	}
	size := len(before.Bytes())
	held = len(name) + size
	if blank(after) {
		return held, held
	}
	if left := len(after.Bytes()); left < size && (before.Is(jsontree.Array) || size >= longValue && left < size/4) {
		return held, size - left
	}
	return held, 0
}

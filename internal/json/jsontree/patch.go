package jsontree

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
)

// Merge applies an RFC 7386 merge patch. Members keep their place, and new ones
// follow in the patch's order.
func Merge(target, patch *Value) *Value {
	if !patch.Is(Object) {
		return patch
	}
	merged := NewObject()
	if target.Is(Object) {
		merged.Members = slices.Clone(target.Members)
	}
	at := merged.positions()
	for _, m := range patch.Members {
		if i, ok := at[m.Name]; ok {
			merged.Members[i].Value = Merge(merged.Members[i].Value, m.Value)
			if m.Value.Is(Null) {
				merged.Members[i].Value = nil
			}
		} else if !m.Value.Is(Null) {
			m.Value = Merge(nil, m.Value)
			merged.Members = append(merged.Members, m)
		}
	}
	merged.Members = slices.DeleteFunc(merged.Members, func(m Member) bool { return m.Value == nil })
	return merged
}

// Diff returns the smallest merge patch that turns from into to.
func Diff(from, to *Value) *Value {
	if !from.Is(Object) || !to.Is(Object) {
		return to
	}
	patch := NewObject()
	before, after := from.positions(), to.positions()
	for _, m := range from.Members {
		if _, kept := after[m.Name]; !kept {
			m.Value = NewNull()
			patch.Members = append(patch.Members, m)
		}
	}
	for _, m := range to.Members {
		if i, ok := before[m.Name]; ok {
			old := from.Members[i].Value
			if old.Is(Object) && m.Value.Is(Object) {
				if m.Value = Diff(old, m.Value); len(m.Value.Members) == 0 {
					continue
				}
			} else if bytes.Equal(old.Bytes(), m.Value.Bytes()) {
				continue
			}
		}
		patch.Members = append(patch.Members, m)
	}
	return patch
}

// With returns the object v with a member set, or removed if value is absent.
func (v *Value) With(name string, value *Value) *Value {
	out := NewObject(slices.Clone(v.Members)...)
	switch i := slices.IndexFunc(out.Members, func(m Member) bool { return m.Name == name }); {
	case i >= 0 && value == nil:
		out.Members = slices.Delete(out.Members, i, i+1)
	case i >= 0:
		out.Members[i].Value = value
	case value != nil:
		out.Members = append(out.Members, NewMember(name, value))
	}
	return out
}

// Equal reports whether a and b are the same value, in any order of members and
// with any escapes. Numbers are compared as written.
func Equal(a, b *Value) bool {
	return a == b || a != nil && b != nil && reflect.DeepEqual(a.Any(), b.Any())
}

func (v *Value) positions() map[string]int {
	at := make(map[string]int, len(v.Members))
	for i, m := range v.Members {
		at[m.Name] = i
	}
	return at
}

// Replace returns v with old replaced in every string and name, and the path
// of each place where it stood.
func Replace(v *Value, old, replacement string) (*Value, []string) {
	var places []string
	var walk func(v *Value, path string) *Value
	walk = func(v *Value, path string) *Value {
		if text := v.Text(); strings.Contains(text, old) {
			places = append(places, path)
			return NewString(strings.ReplaceAll(text, old, replacement))
		}
		out := &Value{Kind: v.Kind, raw: v.raw}
		for _, item := range v.Items {
			out.Items = append(out.Items, walk(item, path))
		}
		for _, m := range v.Members {
			if strings.Contains(m.Name, old) {
				m = NewMember(strings.ReplaceAll(m.Name, old, replacement), m.Value)
				places = append(places, Path(path, m.Name))
			}
			m.Value = walk(m.Value, Path(path, m.Name))
			out.Members = append(out.Members, m)
		}
		return out
	}
	replaced := walk(v, "")
	return replaced, slices.Compact(places)
}

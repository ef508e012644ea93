package rawjson

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// The functions in this file never write to their arguments.

// Quote encodes text as a JSON string.
func Quote(text string) []byte {
	// The only error is invalid UTF-8, which becomes U+FFFD.
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(text)+len(text)/16+2), text)
	return quoted
}

// Number encodes n.
func Number(n int) []byte { return strconv.AppendInt(nil, int64(n), 10) }

// Set replaces a member's value, or adds the member at the end. Anything but
// an object counts as an empty one.
func Set(object []byte, name string, value []byte) []byte {
	// Get gives nil for a value that is missing or null.
	if len(value) == 0 {
		value = []byte("null")
	}
	if m, ok := find(object, name); ok {
		return slices.Concat(object[:m.valueStart], value, object[m.end:])
	}
	return addLast(object, '{', '}', slices.Concat(Quote(name), []byte{':'}, value))
}

// SetText is Set with a string.
func SetText(object []byte, name, text string) []byte { return Set(object, name, Quote(text)) }

// Append adds an element at the end. Anything but an array counts as an empty one.
func Append(array, element []byte) []byte { return addLast(array, '[', ']', element) }

func addLast(container []byte, opener, closer byte, entry []byte) []byte {
	first, last := inside(container, opener), bytes.LastIndexByte(container, closer)
	if last < first || SkipSpace(container, first) == last {
		return slices.Concat([]byte{opener}, entry, []byte{closer})
	}
	return slices.Concat(container[:last], []byte{','}, entry, container[last:])
}

// Delete removes every member with one of the names, and its comma. It also
// works on an object that was cut short.
func Delete(object []byte, names ...string) []byte {
	if len(names) == 0 {
		return object
	}
	return DeleteFunc(object, func(name, _ []byte) bool { return slices.Contains(names, string(name)) })
}

// DeleteFunc is Delete for the members that unwanted picks.
func DeleteFunc(object []byte, unwanted func(name, value []byte) bool) []byte {
	var kept []byte
	copied := 0
	for m, ok := nextMember(object, inside(object, '{')); ok; m, ok = nextMember(object, m.end) {
		if !unwanted(m.name, object[m.valueStart:m.end]) {
			continue
		}
		if kept == nil {
			kept = make([]byte, 0, len(object)-(m.end-m.start))
		}
		kept, copied = append(kept, object[copied:m.start]...), m.end
		if next := SkipSpace(object, m.end); next < len(object) && object[next] == ',' {
			copied = SkipSpace(object, next+1)
		} else if before, comma := bytes.CutSuffix(bytes.TrimRight(kept, " \n\r\t"), []byte{','}); comma {
			kept = before
		}
	}
	if kept == nil {
		return object
	}
	return append(kept, object[copied:]...)
}

// Update replaces the value at a path with change(value). A missing value is
// passed as nil, and added.
func Update(value []byte, change func([]byte) []byte, path ...string) []byte {
	if len(path) == 0 {
		return change(value)
	}
	return Set(value, path[0], Update(Get(value, path[0]), change, path[1:]...))
}

// Map rebuilds an array from change(i, element), leaving out nil results.
func Map(array []byte, change func(i int, element []byte) []byte) []byte {
	var kept [][]byte
	for i, element := range slices.Collect(Elements(array)) {
		if element = change(i, element); element != nil {
			kept = append(kept, element)
		}
	}
	return Array(kept...)
}

// Array joins elements.
func Array(elements ...[]byte) []byte {
	size := len("[]")
	for _, element := range elements {
		size += len(element) + len(",")
	}
	array := append(make([]byte, 0, size), '[')
	for i, element := range elements {
		if i > 0 {
			array = append(array, ',')
		}
		array = append(array, element...)
	}
	return append(array, ']')
}

// Strings builds an object from names and string values in turn.
func Strings(pairs ...string) []byte {
	object := []byte("{}")
	for i := 0; i+1 < len(pairs); i += 2 {
		object = SetText(object, pairs[i], pairs[i+1])
	}
	return object
}

// Extend appends text to a string and leaves its earlier escapes alone.
func Extend(value []byte, text string) []byte {
	return slices.Concat([]byte{'"'}, Escaped(value), Quote(text)[1:])
}

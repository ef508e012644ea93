package rawjson

import (
	"bytes"
	"math"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Canonical appends a form of a valid value that is the same however it was
// serialised: key order, white space, escapes, and 1.0 for 1.
func Canonical(dst, value []byte) []byte {
	return appendCanonical(slices.Grow(dst, len(value)+len(value)/64+16), value)
}

// appendCanonical writes each byte once, however deep it lies.
func appendCanonical(dst, value []byte) []byte {
	switch {
	case IsObject(value):
		return appendSorted(dst, value)
	case IsArray(value):
		dst = append(dst, '[')
		for element := range Elements(value) {
			dst = append(appendCanonical(dst, element), ',')
		}
		return append(dst, ']')
	case IsString(value):
		// The only errors are lone surrogates and invalid UTF-8, which become U+FFFD.
		text := Escaped(value)
		if bytes.IndexByte(text, '\\') >= 0 {
			text, _ = jsontext.AppendUnquote(make([]byte, 0, len(value)), value)
		}
		dst, _ = jsontext.AppendQuote(dst, text)
		return dst
	case bytes.ContainsAny(value, ".eE"):
		if f, err := strconv.ParseFloat(string(value), 64); err == nil {
			return appendFloat(dst, f)
		}
	}
	return append(dst, value...)
}

// appendFloat keeps the five bytes of 1e308 from becoming three hundred.
func appendFloat(dst []byte, f float64) []byte {
	if size := math.Abs(f); size > 1e50 || size > 0 && size < 1e-50 {
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, 64)
}

func appendSorted(dst, object []byte) []byte {
	type pair struct{ name, value []byte }
	members := make([]pair, 0, 8)
	for name, value := range Members(object) {
		members = append(members, pair{Quote(string(name)), value})
	}
	slices.SortFunc(members, func(a, b pair) int {
		if order := bytes.Compare(a.name, b.name); order != 0 {
			return order
		}
		return bytes.Compare(a.value, b.value)
	})
	dst = append(dst, '{')
	for i, m := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendCanonical(append(append(dst, m.name...), ':'), m.value)
	}
	return append(dst, '}')
}

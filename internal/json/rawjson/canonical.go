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
	return outlineOf(value).appendCanonical(slices.Grow(dst, len(value)+len(value)/64+16), 0, len(value))
}

// appendCanonical writes each byte once, however deep it lies.
func (o outline) appendCanonical(dst []byte, start, end int) []byte {
	switch value := o.text[start:end]; {
	case IsObject(value):
		return o.appendSorted(dst, start, end)
	case IsArray(value):
		return o.appendElements(dst, start, end)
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
	return append(dst, o.text[start:end]...)
}

// appendFloat keeps the five bytes of 1e308 from becoming three hundred.
func appendFloat(dst []byte, f float64) []byte {
	if size := math.Abs(f); size > 1e50 || size > 0 && size < 1e-50 {
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, 64)
}

func (o outline) appendElements(dst []byte, start, end int) []byte {
	o.text, dst = o.text[:end], append(dst, '[')
	for i := start; i < end && (i == start || o.text[i] == ','); {
		first := SkipSpace(o.text, i+1)
		last := o.end(first)
		if last == first {
			break
		}
		dst, i = append(o.appendCanonical(dst, first, last), ','), SkipSpace(o.text, last)
	}
	return append(dst, ']')
}

func (o outline) appendSorted(dst []byte, start, end int) []byte {
	o.text = o.text[:end]
	members := make([]member, 0, 8)
	for m, ok := nextName(o.text, start+1); ok; m, ok = nextName(o.text, m.end) {
		m.name, m.end = Quote(string(m.name)), o.end(m.valueStart)
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b member) int {
		if order := bytes.Compare(a.name, b.name); order != 0 {
			return order
		}
		return bytes.Compare(o.text[a.valueStart:a.end], o.text[b.valueStart:b.end])
	})
	dst = append(dst, '{')
	for i, m := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = o.appendCanonical(append(append(dst, m.name...), ':'), m.valueStart, m.end)
	}
	return append(dst, '}')
}

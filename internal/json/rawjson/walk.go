// Package rawjson reads and edits JSON in place, so that every byte which is
// not meant to change stays as it came: key order, big numbers, escapes.
//
// Validate checks syntax. The other functions assume it, and on malformed
// input return less than was asked for, without panicking.
package rawjson

import (
	"bytes"
	"errors"
	"iter"
	"regexp"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth bounds nesting. Tool schemas, the deepest thing that agents send,
// stay under 50.
const MaxDepth = 512

// ErrTooDeep reports nesting beyond MaxDepth.
var ErrTooDeep = errors.New("JSON is nested more than " + strconv.Itoa(MaxDepth) + " levels deep")

type validator struct {
	source  bytes.Buffer
	decoder jsontext.Decoder
}

var validators = sync.Pool{New: func() any { return new(validator) }}

// Validate checks the value at the start of b and returns where it ends. Lone
// surrogates are allowed, because real agents send them.
func Validate(b []byte) (end int, err error) {
	if Measure(b, SkipSpace(b, 0)).Depth > MaxDepth {
		return 0, ErrTooDeep
	}
	v := validators.Get().(*validator)
	// The decoder reads a bytes.Buffer in place.
	v.source = *bytes.NewBuffer(b)
	v.decoder.Reset(&v.source, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	_, err = v.decoder.ReadValue()
	end = int(v.decoder.InputOffset())
	v.source = bytes.Buffer{}
	v.decoder.Reset(&v.source)
	validators.Put(v)
	return end, err
}

// Valid reports whether b is exactly one JSON value.
func Valid(b []byte) bool {
	end, err := Validate(b)
	return err == nil && SkipSpace(b, end) == len(b)
}

// SkipSpace returns the first position at or after i that is not white space.
func SkipSpace(b []byte, i int) int {
	for i < len(b) && (b[i] == ' ' || b[i] == '\n' || b[i] == '\r' || b[i] == '\t') {
		i++
	}
	return i
}

// End returns where the value that starts at i ends, or len(b) if it never does.
func End(b []byte, i int) int { return Measure(b, i).End }

// Shape is what a scan shows of a value.
type Shape struct {
	End, Depth int
	// Values counts the members and elements at all depths, and each empty container as one.
	Values int
}

// Measure scans the value that starts at i. It allocates nothing.
func Measure(b []byte, i int) Shape {
	deepest, values := 0, 0
	for depth := 0; i < len(b); i++ {
		switch b[i] {
		case '"':
			if i = stringEnd(b, i) - 1; depth == 0 {
				return Shape{i + 1, deepest, values}
			}
		case '{', '[':
			depth++
			values++
			deepest = max(deepest, depth)
		case '}', ']':
			if depth == 0 {
				return Shape{i, deepest, values}
			}
			if depth--; depth == 0 {
				return Shape{i + 1, deepest, values}
			}
		case ',':
			if depth == 0 {
				return Shape{i, deepest, values}
			}
			values++
		case ' ', '\n', '\r', '\t':
			if depth == 0 {
				return Shape{i, deepest, values}
			}
		}
	}
	return Shape{len(b), deepest, values}
}

func stringEnd(b []byte, open int) int {
	for i := open + 1; ; {
		next := bytes.IndexByte(b[i:], '"')
		if next < 0 {
			return len(b)
		}
		i += next + 1
		slashes := 0
		for b[i-2-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return i
		}
	}
}

// member locates one name and value inside an object.
type member struct {
	name                   []byte
	start, valueStart, end int
}

// nextMember reads the member after position i, which is just past the opening
// brace or the previous value.
func nextMember(b []byte, i int) (member, bool) {
	m, ok := nextName(b, i)
	if ok {
		m.end = End(b, m.valueStart)
	}
	return m, ok
}

// nextName is nextMember, but for the value's end.
func nextName(b []byte, i int) (member, bool) {
	if i = SkipSpace(b, i); i < len(b) && b[i] == ',' {
		i = SkipSpace(b, i+1)
	}
	if i >= len(b) || b[i] != '"' {
		return member{}, false
	}
	nameEnd := stringEnd(b, i)
	colon := SkipSpace(b, nameEnd)
	if colon >= len(b) || b[colon] != ':' {
		return member{}, false
	}
	m := member{name: b[i+1 : nameEnd-1], start: i, valueStart: SkipSpace(b, colon+1)}
	if bytes.IndexByte(m.name, '\\') >= 0 {
		m.name = []byte(String(b[i:nameEnd]))
	}
	return m, true
}

// inside returns the position after the opening bracket, or len(b) if b does
// not start with it.
func inside(b []byte, bracket byte) int {
	if i := SkipSpace(b, 0); i < len(b) && b[i] == bracket {
		return i + 1
	}
	return len(b)
}

// Members yields the names and values of an object, and nothing for any other value.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		m, ok := nextMember(object, inside(object, '{'))
		for ok && yield(m.name, object[m.valueStart:m.end:m.end]) {
			m, ok = nextMember(object, m.end)
		}
	}
}

// Elements yields the values of an array, and nothing for any other value.
func Elements(array []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := SkipSpace(array, inside(array, '[')); ; {
			end := End(array, i)
			if end == i || !yield(array[i:end:end]) {
				return
			}
			if i = SkipSpace(array, end); i >= len(array) || array[i] != ',' {
				return
			}
			i = SkipSpace(array, i+1)
		}
	}
}

func find(object []byte, name string) (member, bool) {
	m, ok := nextMember(object, inside(object, '{'))
	for ok && string(m.name) != name {
		m, ok = nextMember(object, m.end)
	}
	return m, ok
}

// Get follows a path of names. It returns nil for a missing value and for null.
func Get(value []byte, path ...string) []byte {
	for _, name := range path {
		m, ok := find(value, name)
		if !ok {
			return nil
		}
		value = value[m.valueStart:m.end:m.end]
	}
	if IsNull(value) {
		return nil
	}
	return value
}

// First returns the first element of an array, or nil.
func First(array []byte) []byte {
	for element := range Elements(array) {
		return element
	}
	return nil
}

// IsNull reports whether value is null or missing.
func IsNull(value []byte) bool { return len(value) == 0 || value[0] == 'n' }

// IsString reports whether value is a string.
func IsString(value []byte) bool { return len(value) > 1 && value[0] == '"' }

// IsObject reports whether value is an object.
func IsObject(value []byte) bool { return len(value) > 1 && value[0] == '{' }

// IsArray reports whether value is an array.
func IsArray(value []byte) bool { return len(value) > 1 && value[0] == '[' }

// IsTrue reports whether value is true.
func IsTrue(value []byte) bool { return string(value) == "true" }

// Escaped returns a string's contents with its escapes in place, or nil. Joined
// in this form, a surrogate pair that was split between fragments survives.
func Escaped(value []byte) []byte {
	if !IsString(value) {
		return nil
	}
	return value[1 : len(value)-1]
}

// Unescape decodes what Escaped returned.
func Unescape(escaped []byte) string {
	return String(bytes.Join([][]byte{{'"'}, escaped, {'"'}}, nil))
}

// String decodes a string, and returns "" for any other value.
func String(value []byte) string {
	if escaped := Escaped(value); bytes.IndexByte(escaped, '\\') < 0 {
		return string(escaped)
	}
	// The only error on valid input is a lone surrogate, which becomes U+FFFD.
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(value)), value)
	return string(text)
}

// Fragments decodes a text that comes as several strings. Some gateways end
// one of them in the middle of a surrogate pair.
type Fragments struct{ half []byte }

// Decode returns the next string's text, less a final half of a pair.
func (f *Fragments) Decode(value []byte) string {
	const escape = len(`\ud800`)
	escaped := Escaped(value)
	if f.half != nil {
		escaped, f.half = append(f.half, escaped...), nil
	}
	if at := len(escaped) - escape; at >= 0 && escaped[at] == '\\' && highSurrogate.Match(escaped[at:]) {
		if slashes := at - len(bytes.TrimRight(escaped[:at], `\`)); slashes%2 == 0 {
			escaped, f.half = escaped[:at], bytes.Clone(escaped[at:])
		}
	}
	return Unescape(escaped)
}

var highSurrogate = regexp.MustCompile(`^\\u[dD][89abAB]`)

// Text decodes the string at a path.
func Text(value []byte, path ...string) string { return String(Get(value, path...)) }

// Int reads a number, and returns 0 for any other value.
func Int(value []byte) int {
	if len(value) == 0 {
		return 0
	}
	if n, err := strconv.Atoi(string(value)); err == nil {
		return n
	}
	f, err := strconv.ParseFloat(string(value), 64)
	if err != nil || f > 1e15 || f < -1e15 {
		return 0
	}
	return int(f)
}

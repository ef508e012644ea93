// Package jsontree holds a JSON document in a form that can be edited and
// written back with its key order, numbers and escapes as they came.
package jsontree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth bounds nesting, and so every recursion over a Value.
const MaxDepth = 64

// The kinds of Value, by their first byte. Booleans are 't' and 'f'.
const (
	Null   = 'n'
	String = '"'
	Number = '0'
	Object = '{'
	Array  = '['
)

// Value is one JSON value. Values are shared between trees, so none is changed
// once built. A nil *Value stands for an absent one.
type Value struct {
	Kind    byte
	Members []Member
	Items   []*Value
	raw     []byte
}

// Member is one entry of an object.
type Member struct {
	Name  string
	Value *Value
	raw   []byte
}

// Parse reads exactly one value. It accepts lone surrogates, which real agents
// send. Of two members with one name the later wins, unless both are objects:
// those are joined, because a model that names a field twice means both parts.
func Parse(data []byte) (*Value, error) {
	dec := jsontext.NewDecoder(bytes.NewReader(data), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	v, err := parse(dec, 0)
	if err == nil {
		if _, trailing := dec.ReadToken(); errors.Is(trailing, io.EOF) {
			return v, nil
		}
		err = errors.New("text follows the end of the value")
	}
	offset := dec.InputOffset()
	// The library's own message quotes member names, which may be secret.
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset, err = syntax.ByteOffset, syntax.Err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the text ends before the value does")
	}
	return nil, &SyntaxError{Offset: int(offset), Err: err}
}

// SyntaxError says where a document stops being JSON.
type SyntaxError struct {
	Offset int
	Err    error
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("at byte %d: %v", e.Offset, e.Err) }

func parse(dec *jsontext.Decoder, depth int) (*Value, error) {
	kind := byte(dec.PeekKind())
	if kind != Object && kind != Array {
		raw, err := dec.ReadValue()
		return &Value{Kind: kind, raw: bytes.Clone(raw)}, err
	}
	if depth == MaxDepth {
		return nil, fmt.Errorf("values are nested more than %d deep", MaxDepth)
	}
	if _, err := dec.ReadToken(); err != nil {
		return nil, err
	}
	v := &Value{Kind: kind}
	for next := dec.PeekKind(); next != '}' && next != ']'; next = dec.PeekKind() {
		child, err := parse(dec, depth+1)
		if err != nil {
			return nil, err
		}
		if kind == Array {
			v.Items = append(v.Items, child)
			continue
		}
		member := Member{Name: child.Text(), raw: child.raw}
		if member.Value, err = parse(dec, depth+1); err != nil {
			return nil, err
		}
		v.Members = append(v.Members, member)
	}
	v.Members = withoutRepeats(v.Members)
	_, err := dec.ReadToken()
	return v, err
}

func withoutRepeats(members []Member) []Member {
	var unique []Member
	at := map[string]int{}
	joined := map[*Value]bool{}
	for _, m := range members {
		i, seen := at[m.Name]
		switch {
		case !seen:
			at[m.Name] = len(unique)
			unique = append(unique, m)
		case unique[i].Value.Is(Object) && m.Value.Is(Object):
			first := unique[i].Value
			first.Members = append(first.Members, m.Value.Members...)
			joined[first] = true
		default:
			unique[i].Value = m.Value
		}
	}
	for v := range joined {
		v.Members = withoutRepeats(v.Members)
	}
	return unique
}

// NewString returns text as a value.
func NewString(text string) *Value {
	// The only error is for invalid UTF-8, which is replaced.
	raw, _ := jsontext.AppendQuote(nil, text)
	return &Value{Kind: String, raw: raw}
}

// NewMember returns an entry for an object.
func NewMember(name string, v *Value) Member {
	return Member{Name: name, Value: v, raw: NewString(name).raw}
}

// NewObject returns an object of members, whose names must differ.
func NewObject(members ...Member) *Value { return &Value{Kind: Object, Members: members} }

// NewNull returns null.
func NewNull() *Value { return &Value{Kind: Null, raw: []byte("null")} }

// Is reports whether v is present and of that kind.
func (v *Value) Is(kind byte) bool { return v != nil && v.Kind == kind }

// Get follows a path of member names, and returns nil where it leads nowhere.
func (v *Value) Get(path ...string) *Value {
	if v == nil || len(path) == 0 {
		return v
	}
	for _, m := range v.Members {
		if m.Name == path[0] {
			return m.Value.Get(path[1:]...)
		}
	}
	return nil
}

// Text returns the text of a string, and "" for anything else. A lone
// surrogate keeps its escape, so that names that differ only in one stay apart.
func (v *Value) Text() string {
	if !v.Is(String) {
		return ""
	}
	text, err := jsontext.AppendUnquote(nil, v.raw)
	if err == nil {
		return string(text)
	}
	visible := surrogateEscape.ReplaceAllFunc(v.raw, func(escape []byte) []byte {
		if len(escape) == len(`\ud800`) {
			return append([]byte{'\\'}, escape...)
		}
		return escape
	})
	text, _ = jsontext.AppendUnquote(nil, visible)
	return string(text)
}

var surrogateEscape = regexp.MustCompile(`\\\\|(?i:\\ud[89ab]..\\ud[c-f]..|\\ud[89a-f]..)`)

// Bytes returns v as compact JSON, or nil if it is absent.
func (v *Value) Bytes() []byte { return v.appendTo(nil) }

func (v *Value) appendTo(b []byte) []byte {
	switch {
	case v == nil:
		return b
	case v.Kind == Object:
		b = append(b, '{')
		for i, m := range v.Members {
			if i > 0 {
				b = append(b, ',')
			}
			b = m.Value.appendTo(append(append(b, m.raw...), ':'))
		}
		return append(b, '}')
	case v.Kind == Array:
		b = append(b, '[')
		for i, item := range v.Items {
			if i > 0 {
				b = append(b, ',')
			}
			b = item.appendTo(b)
		}
		return append(b, ']')
	}
	return append(b, v.raw...)
}

// Any returns v as encoding/json would decode it with UseNumber.
func (v *Value) Any() any {
	switch {
	case v == nil || v.Kind == Null:
		return nil
	case v.Kind == Object:
		object := make(map[string]any, len(v.Members))
		for _, m := range v.Members {
			object[m.Name] = m.Value.Any()
		}
		return object
	case v.Kind == Array:
		array := make([]any, len(v.Items))
		for i, item := range v.Items {
			array[i] = item.Any()
		}
		return array
	case v.Kind == String:
		return v.Text()
	case v.Kind == Number:
		return json.Number(v.raw)
	}
	return v.Kind == 't'
}

var plainName = regexp.MustCompile(`^[\pL\pN_$-]+$`)

// Path extends a dotted path, as messages show it, by one name.
func Path(parent, name string) string {
	if !plainName.MatchString(name) {
		name = strconv.Quote(name)
	}
	if parent == "" {
		return name
	}
	return parent + "." + name
}

package rawjson

import (
	"bytes"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"gotest.tools/v3/assert"
)

var lenient = []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}

// entry is a member of an object or, without a name, an element of an array.
type entry struct{ Name, Value string }

// decodedEntries is jsontext's reading of a container.
func decodedEntries(t *testing.T, container []byte) (entries []entry) {
	assert.Assert(t, jsontext.Value(container).IsValid(lenient...), "%q is not JSON", container)
	decoder := jsontext.NewDecoder(bytes.NewReader(container), lenient...)
	opener, err := decoder.ReadToken()
	assert.NilError(t, err)
	isObject := opener.Kind() == '{'
	for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
		var e entry
		if isObject {
			name, err := decoder.ReadToken()
			assert.NilError(t, err)
			e.Name = name.String()
		}
		value, err := decoder.ReadValue()
		assert.NilError(t, err)
		e.Value = string(value)
		entries = append(entries, e)
	}
	return entries
}

func walkedEntries(container []byte) (entries []entry) {
	for name, value := range Members(container) {
		entries = append(entries, entry{wellFormed(string(name)), string(value)})
	}
	for value := range Elements(container) {
		entries = append(entries, entry{Value: string(value)})
	}
	return entries
}

// wellFormed replaces stray bytes as jsontext does. rawjson may leave them in.
func wellFormed(text string) string { return string([]rune(text)) }

func wantEntries(t *testing.T, what string, got, want []entry) {
	assert.Assert(t, slices.Equal(got, want), "%s gave %q, want %q", what, got, want)
}

func checkValue(t *testing.T, value []byte) {
	assert.Equal(t, End(value, 0), len(value))
	switch jsontext.Value(value).Kind() {
	case '"':
		want, _ := jsontext.AppendUnquote(nil, value) // it replaces what it objects to
		assert.Equal(t, wellFormed(String(value)), string(want))
	case '{', '[':
		entries := decodedEntries(t, value)
		wantEntries(t, "the walk", walkedEntries(value), entries)
		checkEdits(t, value, entries)
		for _, e := range entries {
			checkValue(t, []byte(e.Value))
		}
	}
}

func checkEdits(t *testing.T, container []byte, entries []entry) {
	if IsArray(container) {
		wantEntries(t, "Append", decodedEntries(t, Append(container, Number(7))), append(slices.Clone(entries), entry{Value: "7"}))
		return
	}
	named := func(e entry) bool { return e.Name == "a" }
	wantEntries(t, "Delete", decodedEntries(t, Delete(container, "a")), slices.DeleteFunc(slices.Clone(entries), named))

	want := slices.Clone(entries)
	if i := slices.IndexFunc(want, named); i >= 0 {
		want[i].Value = "7"
	} else {
		want = append(want, entry{"a", "7"})
	}
	edited := Set(container, "a", Number(7))
	wantEntries(t, "Set", decodedEntries(t, edited), want)
	assert.Equal(t, Int(Get(edited, "a")), 7)
}

func FuzzAgainstJSONText(f *testing.F) {
	for _, seed := range []string{
		`{ "z":9007199254740993, "\u0061" : "\ud800<\\", "b":[1, {"a":"}"}] }`,
		`{"a":1,"a":null,"":{}}`, " [ [] ,\t\"\\\"]\" , -1.5e3,true ]\n", "{\"\xff\":\"\xe2\x82\"}",
		`{"a":1,"b":"cut`, `{"a":}`, `[1,]`, `1 2`, `"\`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) > 2*MaxDepth {
			t.Skip("a longer input could be too deep for rawjson alone")
		}
		original := bytes.Clone(data)
		valid := jsontext.Value(data).IsValid(lenient...)
		assert.Equal(t, Valid(data), valid)
		if valid {
			checkValue(t, bytes.TrimSpace(data))
		}
		// Malformed input may give anything but a panic.
		walkedEntries(data)
		Set(Delete(data, "a"), "a", Append(data, Canonical(nil, data)))
		assert.Assert(t, bytes.Equal(data, original), "the input was written to")
	})
}

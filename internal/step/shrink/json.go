package shrink

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/tokenize"
)

const (
	// maxDepth bounds the work on deep nesting. What lies below only loses its white space.
	maxDepth = 8
	// leastTableGain, in tokens, keeps plain JSON where a table would save next to nothing.
	leastTableGain = 12
)

// compactJSON rewrites the objects and arrays with which a text begins, each on
// lines of its own. Names, strings and numbers keep their very bytes.
func compactJSON(text string) string {
	var out []byte
	rest := []byte(text)
	for {
		start := rawjson.SkipSpace(rest, 0)
		if !rawjson.IsObject(rest[start:]) && !rawjson.IsArray(rest[start:]) {
			break
		}
		end := rawjson.End(rest, start)
		value := jsontext.Value(slices.Clone(rest[start:end]))
		endsLine := end == len(rest) || rest[end] == '\n' || rest[end] == '\r'
		if !endsLine || value.Compact() != nil {
			break
		}
		out, rest = appendValue(append(out, rest[:start]...), value, 0), rest[end:]
	}
	if out == nil {
		return text
	}
	return string(append(out, rest...))
}

// member has its name as written, with the quotes and the colon.
type member struct{ name, value []byte }

// membersOf reads a compact object. It returns nil for any other value.
func membersOf(object []byte) (members []member) {
	for i := 1; rawjson.IsObject(object) && i < len(object)-1; {
		colon := rawjson.End(object, i)
		end := rawjson.End(object, colon+1)
		members, i = append(members, member{object[i : colon+1], object[colon+1 : end]}), end+1
	}
	return members
}

// appendValue writes a compact value, with tables in place of the arrays that gain by it.
func appendValue(out, value []byte, depth int) []byte {
	switch {
	case depth == maxDepth || !bytes.Contains(value, []byte("},{")):
		return append(out, value...)
	case rawjson.IsObject(value):
		separator := byte('{')
		for _, m := range membersOf(value) {
			out, separator = appendValue(append(append(out, separator), m.name...), m.value, depth+1), ','
		}
		return append(out, '}')
	case rawjson.IsArray(value):
		elements := slices.Collect(rawjson.Elements(value))
		if table := tableOf(elements); table != "" && tokenize.Count(table)+leastTableGain <= tokenize.Count(string(value)) {
			return append(out, table...)
		}
		separator := byte('[')
		for _, element := range elements {
			out, separator = appendValue(append(out, separator), element, depth+1), ','
		}
		return append(out, ']')
	}
	return append(out, value...)
}

// tableOf returns "" unless the objects have the same names in the same order, and differ in a value.
func tableOf(objects [][]byte) string {
	template, rows := factor(objects, 0)
	if rows == nil {
		return ""
	}
	return tableOpen + template + "\n" + strings.Join(rows, "\n") + "\n" + tableClose
}

// factor splits like objects into what they share, with _ for each value that
// differs, and each one's own values. Those of an inner object are in brackets.
func factor(objects [][]byte, depth int) (template string, rows []string) {
	members := likeMembers(objects)
	if members == nil || depth == maxDepth {
		return "", nil
	}
	var shared []string
	cells, column := make([][]string, len(objects)), make([][]byte, len(objects))
	for n, first := range members[0] {
		for i := range objects {
			column[i] = members[i][n].value
		}
		if !slices.ContainsFunc(column, func(value []byte) bool { return !bytes.Equal(value, first.value) }) {
			shared = append(shared, string(first.name)+string(first.value))
			continue
		}
		inner, innerRows := factor(column, depth+1)
		if innerRows == nil {
			inner = "_"
		}
		shared = append(shared, string(first.name)+inner)
		for i, value := range column {
			if innerRows != nil {
				value = []byte("[" + innerRows[i] + "]")
			}
			cells[i] = append(cells[i], string(value))
		}
	}
	if cells[0] == nil {
		return "", nil
	}
	for _, row := range cells {
		rows = append(rows, strings.Join(row, ","))
	}
	return "{" + strings.Join(shared, ",") + "}", rows
}

// likeMembers returns nil unless all the values are objects with the same names in the same order.
func likeMembers(objects [][]byte) (members [][]member) {
	sameName := func(a, b member) bool { return bytes.Equal(a.name, b.name) }
	for _, object := range objects {
		own := membersOf(object)
		if members = append(members, own); own == nil || !slices.EqualFunc(members[0], own, sameName) {
			return nil
		}
	}
	return members
}

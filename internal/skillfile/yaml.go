package skillfile

import (
	"errors"
	"reflect"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"

	"github.com/stateproxy/stateproxy/internal/jsontree"
)

// JSON is a YAML value as compact JSON, with its keys in the order written.
type JSON string

// UnmarshalYAML implements yaml.BytesUnmarshaler.
func (j *JSON) UnmarshalYAML(data []byte) error {
	converted, err := yaml.YAMLToJSON(data)
	if err != nil {
		return err
	}
	tree, err := jsontree.Parse(converted)
	*j = JSON(tree.Bytes())
	return err
}

func (f file) decodeStrictly(into any) error { return f.decode(into, yaml.Strict()) }

func (f file) decode(into any, options ...yaml.DecodeOption) error {
	if parsed, err := parser.ParseBytes(f.text, 0); err == nil && len(parsed.Docs) > 1 {
		if second := parsed.Docs[1]; second.Body != nil && second.Start != nil {
			return f.errorf(second.Start.Position.Line, "a second YAML document would be ignored; remove this ---")
		}
	}
	err := yaml.UnmarshalWithOptions(f.text, into, options...)
	if placed, ok := errors.AsType[yaml.Error](err); ok && placed.GetToken() != nil {
		return f.errorf(placed.GetToken().Position.Line, "%s", reword(placed))
	}
	if err != nil {
		return f.errorf(1, "%v", err)
	}
	return nil
}

var kindNames = map[reflect.Kind]string{
	reflect.Int: "a whole number", reflect.Float64: "a number", reflect.Bool: "true or false",
	reflect.String: "text; put it in quotes",
}

// reword replaces the messages that speak of Go's types, and adds the fix for
// the commonest slip.
func reword(err yaml.Error) string {
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok && kindNames[wrong.DstType.Kind()] != "" {
		return "this must be " + kindNames[wrong.DstType.Kind()]
	}
	if wrong, ok := errors.AsType[*yaml.UnexpectedNodeTypeError](err); ok && wrong.Expected == ast.SequenceType {
		return "this must be a list, such as [a, b]"
	}
	if strings.HasPrefix(err.GetMessage(), "mapping value is not allowed") {
		return err.GetMessage() + `; check the indentation, and put quotes around text that holds ": "`
	}
	return err.GetMessage()
}

// lineOf returns the line of the deepest part of path that a YAML or JSON file
// has.
func (f file) lineOf(path []string) int {
	line := 1
	parsed, err := parser.ParseBytes(f.text, 0)
	if err != nil || len(parsed.Docs) == 0 {
		return line
	}
	node := parsed.Docs[0].Body
	for _, name := range path {
		var place ast.Node
		if place, node = child(node, name); place == nil {
			break
		}
		line = place.GetToken().Position.Line
	}
	return line
}

func child(parent ast.Node, name string) (place, value ast.Node) {
	switch parent := parent.(type) {
	case *ast.MappingNode:
		for _, entry := range parent.Values {
			if entry.Key.GetToken().Value == name {
				return entry.Key, entry.Value
			}
		}
	case *ast.SequenceNode:
		if i, err := strconv.Atoi(name); err == nil && i < len(parent.Values) {
			return parent.Values[i], parent.Values[i]
		}
	}
	return nil, nil
}

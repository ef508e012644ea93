package skillfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/stateproxy/stateproxy/internal/json/jsontree"
)

// JSON is a YAML value as compact JSON, with its keys in the order written.
type JSON string

// UnmarshalYAML implements yaml.BytesUnmarshaler. What is already JSON is taken
// as it is, since YAML would round its numbers.
func (j *JSON) UnmarshalYAML(data []byte) error {
	tree, err := jsontree.Parse(data)
	if err != nil {
		var value any
		if err := yaml.UnmarshalWithOptions(data, &value, yaml.UseOrderedMap()); err != nil {
			return err
		}
		tree, err = toTree(value)
	}
	*j = JSON(tree.Bytes())
	return err
}

// toTree stands in for yaml.YAMLToJSON, which writes Go's escapes in strings.
func toTree(value any) (*jsontree.Value, error) {
	switch value := value.(type) {
	case string:
		return jsontree.NewString(value), nil
	case yaml.MapSlice:
		object := jsontree.NewObject()
		for _, entry := range value {
			member, err := toTree(entry.Value)
			if err != nil {
				return nil, err
			}
			object = object.With(fmt.Sprint(entry.Key), member)
		}
		return object, nil
	case []any:
		array := &jsontree.Value{Kind: jsontree.Array}
		for _, entry := range value {
			item, err := toTree(entry)
			if err != nil {
				return nil, err
			}
			array.Items = append(array.Items, item)
		}
		return array, nil
	}
	scalar, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("%v is not a JSON value; put it in quotes", value)
	}
	return jsontree.Parse(scalar)
}

// Count is a whole number. As an int, the YAML library would read 12.000 as 12.
type Count int

// UnmarshalYAML implements yaml.NodeUnmarshaler.
func (c *Count) UnmarshalYAML(node ast.Node) error {
	n, err := strconv.ParseUint(node.GetToken().Value, 10, 31)
	if err != nil {
		return &yaml.SyntaxError{Message: "this must be a whole number, 0 or more, in digits alone", Token: node.GetToken()}
	}
	*c = Count(n)
	return nil
}

func (f file) decodeStrictly(into any) error { return f.decode(into, yaml.Strict()) }

func (f file) decode(into any, options ...yaml.DecodeOption) error {
	if err := f.checkPlain(); err != nil {
		return err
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

// checkPlain refuses the parts of YAML that a skill has no use for. The library
// panics on a tag where it expects a list, and an alias can contain itself.
func (f file) checkPlain() error {
	for _, t := range lexer.Tokenize(string(f.text)) {
		if t.Type == token.TagType || t.Type == token.AnchorType || t.Type == token.AliasType {
			return f.errorf(t.Position.Line, "YAML tags, anchors and aliases are not supported; put quotes around text that begins with !, & or *")
		}
	}
	if parsed, err := parser.ParseBytes(f.text, 0); err == nil && len(parsed.Docs) > 1 {
		if second := parsed.Docs[1]; second.Body != nil && second.Start != nil {
			return f.errorf(second.Start.Position.Line, "a second YAML document would be ignored; remove this ---")
		}
	}
	return nil
}

var kindNames = map[reflect.Kind]string{
	reflect.Float64: "a number", reflect.Bool: "true or false",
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
	if strings.Contains(err.GetMessage(), "'\t'") {
		return "YAML is indented with spaces, not tabs"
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

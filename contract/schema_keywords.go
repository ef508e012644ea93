package contract

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kaptinlin/jsonschema"

	"github.com/stateproxy/stateproxy/internal/json/jsontree"
)

// SchemaError is a fault at one place in a schema.
type SchemaError struct {
	// Path holds the member names and array indexes that lead there.
	Path    []string
	Problem string
}

// Error gives the place as a JSON pointer.
func (e *SchemaError) Error() string { return "/" + strings.Join(e.Path, "/") + ": " + e.Problem }

// A shape is what a keyword's value must be, in the words of the error.
type shape string

const (
	oneSchema  shape = "a schema"
	schemaMap  shape = "an object of schemas"
	schemaList shape = "a list of schemas"
	typeNames  shape = "object, array, string, number, integer, boolean or null, or a list of these"
	localRef   shape = `a pointer to a schema in this file, such as "#/$defs/name"`
	expression shape = "a regular expression in RE2 syntax"
	formatName shape = "a known format, such as date-time, email, uri or uuid"
	aString    shape = "a string"
	aNumber    shape = "a number"
	aCount     shape = "a whole number, 0 or more"
	aBoolean   shape = "true or false"
	aList      shape = "a list"
	nameList   shape = "a list of strings"
	anObject   shape = "an object"
	anyValue   shape = "a value"
)

var keywordShapes = func() map[string]shape {
	shapes := map[string]shape{}
	for s, keywords := range map[shape]string{
		oneSchema:  "additionalProperties propertyNames items contains not if then else unevaluatedItems unevaluatedProperties",
		schemaMap:  "properties patternProperties dependentSchemas $defs definitions",
		schemaList: "allOf anyOf oneOf prefixItems",
		typeNames:  "type",
		localRef:   "$ref",
		expression: "pattern",
		formatName: "format",
		aString:    "$schema $id $comment title description",
		aNumber:    "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
		aCount:     "minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties",
		aBoolean:   "uniqueItems deprecated readOnly writeOnly",
		aList:      "enum examples",
		nameList:   "required",
		anObject:   "dependentRequired",
		anyValue:   "const default",
	} {
		for keyword := range strings.FieldsSeq(keywords) {
			shapes[keyword] = s
		}
	}
	return shapes
}()

// checkKeywords refuses what the library would compile and then ignore.
func checkKeywords(root, schema *jsontree.Value, path []string) error {
	if !isSchema(schema) {
		return &SchemaError{path, "a schema must be an object, true or false"}
	}
	for _, m := range schema.Members {
		at := append(slices.Clone(path), m.Name)
		want, known := keywordShapes[m.Name]
		switch {
		case strings.HasPrefix(m.Name, "x-"):
		case !known:
			return &SchemaError{at, "unknown keyword; check its spelling, or begin it with x-"}
		case !want.fits(root, m.Value) || len(vastNumbers(m.Value, "")) > 0 && want != oneSchema && want != schemaMap:
			return &SchemaError{at, fmt.Sprintf("must be %s", want)}
		}
		if err := checkSubschemas(root, want, m.Value, at); err != nil {
			return err
		}
	}
	return nil
}

func checkSubschemas(root *jsontree.Value, kind shape, v *jsontree.Value, path []string) error {
	if kind == oneSchema {
		return checkKeywords(root, v, path)
	}
	if kind != schemaMap && kind != schemaList {
		return nil
	}
	children := slices.Clone(v.Members)
	for i, item := range v.Items {
		children = append(children, jsontree.NewMember(strconv.Itoa(i), item))
	}
	for _, child := range children {
		if err := checkKeywords(root, child.Value, append(slices.Clone(path), child.Name)); err != nil {
			return err
		}
	}
	return nil
}

func (s shape) fits(root, v *jsontree.Value) bool {
	switch s {
	case schemaMap, anObject:
		return v.Is(jsontree.Object)
	case schemaList, aList:
		return len(v.Items) > 0
	case typeNames:
		return isTypeName(v) || len(v.Items) > 0 && every(v.Items, isTypeName)
	case localRef:
		return isSchema(resolve(root, v.Text()))
	case expression:
		_, err := regexp.Compile(v.Text())
		return v.Is(jsontree.String) && err == nil
	case formatName:
		return jsonschema.Formats[v.Text()] != nil
	case aString:
		return v.Is(jsontree.String)
	case aNumber:
		return v.Is(jsontree.Number)
	case aCount:
		_, err := strconv.ParseUint(string(v.Bytes()), 10, 31)
		return err == nil
	case aBoolean:
		return v.Is('t') || v.Is('f')
	case nameList:
		return v.Is(jsontree.Array) && every(v.Items, func(v *jsontree.Value) bool { return v.Is(jsontree.String) })
	}
	return true
}

func isSchema(v *jsontree.Value) bool { return v.Is(jsontree.Object) || v.Is('t') || v.Is('f') }

func isTypeName(v *jsontree.Value) bool {
	return slices.Contains([]string{"object", "array", "string", "number", "integer", "boolean", "null"}, v.Text())
}

func every(items []*jsontree.Value, ok func(*jsontree.Value) bool) bool {
	return !slices.ContainsFunc(items, func(v *jsontree.Value) bool { return !ok(v) })
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func resolve(root *jsontree.Value, ref string) *jsontree.Value {
	names := strings.Split(ref, "/")
	if names[0] != "#" {
		return nil
	}
	for _, name := range names[1:] {
		root = root.Get(pointerEscapes.Replace(name))
	}
	return root
}

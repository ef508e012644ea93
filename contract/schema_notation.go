package contract

import (
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/internal/json/jsontree"
)

// notation writes a schema that has passed checkKeywords. Definitions are
// written once, by name, so that recursive schemas end.
func notation(root *jsontree.Value) string {
	text := describe(root)
	for _, keyword := range []string{"$defs", "definitions"} {
		for _, def := range members(root.Get(keyword)) {
			text += "\nwhere " + def.Name + " = " + describe(def.Value)
		}
	}
	return text
}

// These keywords are either part of the type or of no use to a model.
var unremarked = strings.Fields("type enum const $ref anyOf oneOf allOf properties required additionalProperties " +
	"patternProperties items description title examples default $schema $id $comment $defs definitions")

func describe(schema *jsontree.Value) string {
	if schema == nil {
		return "any"
	}
	var remarks []string
	for _, m := range schema.Members {
		if !slices.Contains(unremarked, m.Name) && !strings.HasPrefix(m.Name, "x-") {
			remarks = append(remarks, m.Name+" "+string(m.Value.Bytes()))
		}
	}
	if description := schema.Get("description").Text(); description != "" {
		remarks = append(remarks, description)
	}
	if len(remarks) == 0 {
		return typeOf(schema)
	}
	return typeOf(schema) + " (" + strings.Join(remarks, ", ") + ")"
}

func typeOf(schema *jsontree.Value) string {
	if schema.Is('f') {
		return "never"
	}
	if constant := schema.Get("const"); constant != nil {
		return string(constant.Bytes())
	}
	if enum := schema.Get("enum"); enum != nil {
		return join(enum.Items, "|", func(v *jsontree.Value) string { return string(v.Bytes()) })
	}
	var parts []string
	for _, m := range schema.Members {
		switch m.Name {
		case "$ref":
			ref := m.Value.Text()
			parts = append(parts, ref[strings.LastIndex(ref, "/")+1:])
		case "anyOf", "oneOf":
			parts = append(parts, join(m.Value.Items, " | ", describe))
		case "allOf":
			parts = append(parts, join(m.Value.Items, " & ", describe))
		}
	}
	if own := declaredType(schema); own != "" {
		parts = slices.Insert(parts, 0, own)
	}
	if len(parts) == 0 {
		return "any"
	}
	return strings.Join(parts, " & ")
}

func declaredType(schema *jsontree.Value) string {
	spell := func(name *jsontree.Value) string {
		switch name.Text() {
		case "object":
			return objectType(schema)
		case "array":
			return "[" + describe(schema.Get("items")) + "]"
		}
		return name.Text()
	}
	declared := schema.Get("type")
	switch {
	case declared.Is(jsontree.Array):
		return join(declared.Items, "|", spell)
	case declared == nil && schema.Get("properties") != nil:
		return objectType(schema)
	}
	return spell(declared)
}

// objectType lists neighbouring fields of one type together.
func objectType(schema *jsontree.Value) string {
	var fields, names []string
	properties := members(schema.Get("properties"))
	types := make([]string, len(properties))
	for i, m := range properties {
		types[i] = describe(m.Value)
	}
	for i, m := range properties {
		names = append(names, jsontree.Path("", m.Name)+optionalMark(schema, m.Name))
		if i == len(properties)-1 || types[i+1] != types[i] {
			fields = append(fields, strings.Join(names, ", ")+": "+types[i])
			names = nil
		}
	}
	for _, m := range members(schema.Get("patternProperties")) {
		fields = append(fields, "[/"+m.Name+"/]: "+describe(m.Value))
	}
	if others := schema.Get("additionalProperties"); !others.Is('f') && (others != nil || len(fields) == 0) {
		fields = append(fields, "[key]: "+describe(others))
	}
	return "{" + strings.Join(fields, "; ") + "}"
}

func optionalMark(schema *jsontree.Value, name string) string {
	required := schema.Get("required")
	if required != nil && slices.ContainsFunc(required.Items, func(v *jsontree.Value) bool { return v.Text() == name }) {
		return ""
	}
	return "?"
}

func members(object *jsontree.Value) []jsontree.Member {
	if object == nil {
		return nil
	}
	return object.Members
}

func join(values []*jsontree.Value, separator string, spell func(*jsontree.Value) string) string {
	parts := make([]string, len(values))
	for i, v := range values {
		parts[i] = spell(v)
	}
	return strings.Join(parts, separator)
}

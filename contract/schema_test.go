package contract

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

const treeSchema = `{
  "type": "object", "additionalProperties": false, "required": ["id", "kind"],
  "properties": {
    "id": {"type": "integer", "maximum": 9007199254740992},
    "kind": {"enum": ["a", "b"], "description": "what it is"},
    "tags": {"type": "array", "items": {"$ref": "#/$defs/tag"}},
    "size": {"anyOf": [{"type": "number"}, {"const": "big"}]},
    "links": {"type": "object", "propertyNames": {"pattern": "^[a-z]+$"}}
  },
  "$defs": {"tag": {"type": "object", "properties": {"name": {"type": "string"}, "parent": {"$ref": "#/$defs/tag"}}}}
}`

func compileTreeSchema(t *testing.T) *Schema {
	schema, err := CompileSchema([]byte(treeSchema))
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestSchemaViolations(t *testing.T) {
	schema := compileTreeSchema(t)
	for state, want := range map[string][]string{
		`{"id":9007199254740992,"kind":"a","size":"big","tags":[{"name":"\ud800"}]}`: nil,
		`{}`:                                 {"the state: required properties 'id', 'kind' are missing"},
		`{"id":9007199254740993,"kind":"a"}`: {"id: 9007199254740993 should be at most 9007199254740992"},
		`{"id":1e999999,"kind":"a"}`:         {"id: this number is out of range; write it as a string"},
		`{"x":1,"id":1,"kind":"c","size":true,"tags":[{},{"parent":{"name":1}}],"links":{"A":1}}`: {
			"kind: c should be one of the allowed values: a, b",
			"size: matches none of the forms that the schema allows",
			"tags[1].parent.name: must be string, not integer",
			"the key links.A: does not match the required pattern ^[a-z]+$",
			"x: the schema has no such field; put this in a field that it has",
		},
	} {
		if got := schema.Validate([]byte(state)); !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", state, got, want)
		}
	}
}

func TestSchemaNotation(t *testing.T) {
	const want = `{id: integer (maximum 9007199254740992); kind: "a"|"b" (what it is); tags?: [tag]; size?: number | "big"; ` +
		`links?: {[key]: any} (propertyNames {"pattern":"^[a-z]+$"})}` + "\nwhere tag = {name?: string; parent?: tag}"
	if got := compileTreeSchema(t).String(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSchemasThatWouldAcceptAnythingAreRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a schema was fetched") }))
	defer server.Close()
	for schema, want := range map[string]string{
		`{"$ref":"` + server.URL + `/s.json"}`:    "/$ref: must be a pointer",
		`{"$ref":"#/$defs/absent"}`:               "/$ref: must be a pointer",
		`{"properties":{"a":{"type":"str"}}}`:     "/properties/a/type: must be object, array",
		`{"properties":{"a":"string"}}`:           "/properties/a: a schema must be",
		`{"anyOf":[{"requird":["a"]}]}`:           "/anyOf/0/requird: unknown keyword",
		`{"maxLength":-1}`:                        "/maxLength: must be a whole number",
		`{"pattern":"(?=a)"}`:                     "/pattern: must be a regular expression",
		`{"format":"colour"}`:                     "/format: must be a known format",
		`{"$ref":"#/x-a","x-a":{"type":"array"}}`: "names no schema",
	} {
		if _, err := CompileSchema([]byte(schema)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want %q", schema, err, want)
		}
	}
	// Whether this compiles is up to the library. It must not fetch.
	_, _ = CompileSchema([]byte(`{"$schema":"` + server.URL + `/meta"}`))
}

func TestValidationsOfPatternsMayOverlap(t *testing.T) {
	schema, err := CompileSchema([]byte(`{"patternProperties":{"^a":{"pattern":"^b"},"^c":true},"additionalProperties":false}`))
	if err != nil {
		t.Fatal(err)
	}
	var validations sync.WaitGroup
	for range 8 {
		validations.Go(func() {
			for range 300 {
				if found := schema.Validate([]byte(`{"a1":"b","c1":1}`)); len(found) > 0 {
					t.Errorf("a valid state was refused: %v", found)
					return
				}
			}
		})
	}
	validations.Wait()
}

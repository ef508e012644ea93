package contract

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/kaptinlin/jsonschema"

	"github.com/stateproxy/stateproxy/internal/json/jsontree"
)

// Schema is a JSON Schema for Σ. It is safe for concurrent use.
type Schema struct {
	// The library writes to a compiled schema as it validates, so each
	// validation borrows one of its own.
	compiled sync.Pool
	notation string
}

// CompileSchema reads a self-contained JSON Schema (draft 2020-12). A misspelt
// keyword or a dangling $ref is an error, since either would accept anything.
// Nothing is ever fetched.
func CompileSchema(source []byte) (*Schema, error) {
	tree, err := jsontree.Parse(source)
	if err != nil {
		return nil, fmt.Errorf("not valid JSON: %w", err)
	}
	if err := checkKeywords(tree, tree, nil); err != nil {
		return nil, err
	}
	source = tree.Bytes()
	compiled, err := compile(source)
	if err != nil {
		return nil, err
	}
	if refs := compiled.UnresolvedReferenceURIs(); len(refs) > 0 {
		return nil, fmt.Errorf("$ref %q names no schema in this file", slices.Min(refs))
	}
	s := &Schema{notation: notation(tree)}
	s.compiled.New = func() any {
		again, _ := compile(source) // it has compiled once
		return again
	}
	s.compiled.Put(compiled)
	return s, nil
}

func compile(source []byte) (*jsonschema.Schema, error) {
	compiler := jsonschema.NewCompiler().SetAssertFormat(true)
	clear(compiler.Loaders)
	return compiler.Compile(source)
}

// String returns the schema in a notation like TypeScript's, which costs a
// model a fraction of the tokens.
func (s *Schema) String() string { return s.notation }

// Validate returns every way in which state breaks the schema, ordered by path.
func (s *Schema) Validate(state []byte) []string {
	tree, err := jsontree.Parse(state)
	if err != nil {
		return []string{"the state is not valid JSON: " + err.Error()}
	}
	if found := vastNumbers(tree, ""); len(found) > 0 {
		return found
	}
	instance := tree.Any()
	compiled := s.compiled.Get().(*jsonschema.Schema)
	defer s.compiled.Put(compiled)
	found := violations(compiled.Validate(instance), instance, "")
	slices.Sort(found)
	return slices.Compact(found)
}

var vastExponent = regexp.MustCompile(`[eE][+-]?0*[1-9]\d{3}`)

// vastNumbers finds what the validator would expand to thousands of digits.
func vastNumbers(v *jsontree.Value, path string) (found []string) {
	if v.Is(jsontree.Number) && vastExponent.Match(v.Bytes()) {
		return []string{violation(path, "this number is out of range; write it as a string")}
	}
	for _, m := range v.Members {
		found = append(found, vastNumbers(m.Value, jsontree.Path(path, m.Name))...)
	}
	for i, item := range v.Items {
		found = append(found, vastNumbers(item, fmt.Sprintf("%s[%d]", path, i))...)
	}
	return found
}

// A failure beneath these keywords is an untaken branch, not a fault.
var branching = []string{"anyOf", "oneOf", "not", "if", "contains"}

// These keywords' errors only repeat what the results beneath them say.
var summarising = []string{
	"properties", "additionalProperties", "patternProperties", "propertyNames", "items", "prefixItems",
	"$ref", "allOf", "then", "else", "dependentSchemas", "unevaluatedItems",
}

func violations(result *jsonschema.EvaluationResult, instance any, path string) []string {
	if result.IsValid() {
		return nil
	}
	var found []string
	for _, detail := range result.Details {
		found = append(found, detailViolations(detail, instance, path)...)
	}
	explained := len(found) > 0 || result.Errors["required"] != nil
	for keyword, err := range result.Errors {
		if !explained || !slices.Contains(summarising, keyword) {
			found = append(found, violation(path, reword(err)))
		}
	}
	if len(found) == 0 {
		return []string{violation(path, "does not match the schema")}
	}
	return found
}

func detailViolations(detail *jsonschema.EvaluationResult, parent any, path string) []string {
	keyword, _, _ := strings.Cut(strings.TrimPrefix(detail.EvaluationPath, "/"), "/")
	if detail.IsValid() || slices.Contains(branching, keyword) {
		return nil
	}
	name, inside := strings.CutPrefix(detail.InstanceLocation, "/")
	if !inside {
		return violations(detail, parent, path)
	}
	switch parent := parent.(type) {
	case map[string]any:
		// The validator also checks each missing required field, as if it were null.
		child, present := parent[name]
		if present && keyword == "propertyNames" {
			return violations(detail, name, "the key "+jsontree.Path(path, name))
		}
		if present {
			return violations(detail, child, jsontree.Path(path, name))
		}
	case []any:
		if i, err := strconv.Atoi(name); err == nil && i < len(parent) {
			return violations(detail, parent[i], fmt.Sprintf("%s[%d]", path, i))
		}
	}
	return nil
}

func reword(err *jsonschema.EvaluationError) string {
	switch err.Code {
	case "false_schema_mismatch":
		return "the schema has no such field; put this in a field that it has"
	case "any_of_item_mismatch", "one_of_item_mismatch":
		return "matches none of the forms that the schema allows"
	case "type_mismatch":
		return fmt.Sprintf("must be %v, not %v", err.Params["expected"], err.Params["received"])
	}
	message := strings.TrimPrefix(err.Error(), "Value ")
	return strings.ToLower(message[:1]) + message[1:]
}

func violation(path, problem string) string {
	if path == "" {
		path = "the state"
	}
	return path + ": " + problem
}

package skillfile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/stateproxy/stateproxy/internal/json/jsontree"
)

// Source is what a skill's folder declares.
type Source struct {
	Name, Description, Body string
	// Schema is nil if the skill is instructions only.
	Schema *jsontree.Value
	Rules  Rules

	frontMatter, rules, schema file
}

// Read reads the skill in f.
func Read(f Folder) (*Source, error) {
	s := new(Source)
	for _, read := range []func(Folder) error{s.readSkill, s.readRules, s.readSchema} {
		if err := read(f); err != nil {
			return nil, err
		}
	}
	return s, nil
}

var (
	frontMatter = regexp.MustCompile(`(?s)\A(---[ \t]*\n(?:.*?\n)??)---[ \t]*\n(.*)\z`)
	validName   = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)
)

// CheckName says why name cannot be a skill's.
func CheckName(name string) error {
	if len(name) > 64 || !validName.MatchString(name) {
		return fmt.Errorf("the name %.80q must be 1 to 64 lower-case letters, digits and single hyphens, such as order-desk", name)
	}
	return nil
}

// readSkill ignores front matter that it does not know, which belongs to other
// programs that read the same folder.
func (s *Source) readSkill(f Folder) error {
	skill, err := f.read(SkillFile)
	if err != nil {
		return err
	}
	if skill.text == nil {
		return fmt.Errorf("%s does not exist; a skill is a folder with that file in it", skill.path)
	}
	parts := frontMatter.FindSubmatch(skill.text)
	if parts == nil {
		return skill.errorf(1, "must begin with front matter: a line of ---, name: and description:, and another line of ---")
	}
	s.frontMatter = file{path: skill.path, text: parts[1]}
	var fields struct {
		Name        string `yaml:"name"`
		Description string `yaml:"description"`
	}
	if err := s.frontMatter.decode(&fields); err != nil {
		return err
	}
	s.Name, s.Description, s.Body = fields.Name, strings.TrimSpace(fields.Description), strings.TrimSpace(string(parts[2]))
	if err := CheckName(s.Name); err != nil {
		return s.SkillError("name", "%v", err)
	}
	if n := utf8.RuneCountInString(s.Description); n == 0 || n > 1024 {
		return s.SkillError("description", "the description must be 1 to 1024 characters, and say what the skill is for")
	}
	if s.Body == "" {
		return skill.errorf(bytes.Count(parts[1], []byte("\n"))+1, "no instructions follow the front matter")
	}
	return nil
}

func (s *Source) readSchema(f Folder) (err error) {
	if s.schema, err = f.read(SchemaFile); err != nil {
		return err
	}
	if s.schema.text == nil {
		if s.rules.text != nil {
			s.Schema = jsontree.NewObject(jsontree.NewMember("type", jsontree.NewString("object")))
		}
		return nil
	}
	tree, err := jsontree.Parse(s.schema.text)
	if syntax, ok := errors.AsType[*jsontree.SyntaxError](err); ok {
		before := s.schema.text[:min(syntax.Offset, len(s.schema.text)-1)]
		return s.schema.errorf(bytes.Count(before, []byte("\n"))+1, "not valid JSON: %v", syntax.Err)
	}
	s.Schema = tree
	return err
}

// Unportable lists what this program accepts and the Agent Skills specification
// does not.
func (s *Source) Unportable(f Folder) []error {
	var found []error
	if dir, err := filepath.Abs(f.Path); err == nil && filepath.Base(dir) != s.Name {
		found = append(found, s.SkillError("name", "other programs need the folder to be named %s too", s.Name))
	}
	var fields map[string]any
	if err := s.frontMatter.decode(&fields); err != nil {
		return append(found, err)
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains([]string{"name", "description", "license", "compatibility", "metadata", "allowed-tools"}, key) {
			found = append(found, s.SkillError(key, "%q is ignored, and is not in the Agent Skills specification; rules for the state go in %s", key, RulesFile))
		}
	}
	return found
}

// SkillError places a fault at a key of the front matter.
func (s *Source) SkillError(key, format string, args ...any) error {
	return s.frontMatter.errorf(s.frontMatter.lineOf([]string{key}), format, args...)
}

// RulesError places a fault at a path in state.yaml, such as "guards/0/reason".
func (s *Source) RulesError(path, format string, args ...any) error {
	return s.rules.errorf(s.rules.lineOf(strings.Split(path, "/")), format, args...)
}

// SchemaError places a fault at a path in schema.json.
func (s *Source) SchemaError(path []string, err error) error {
	return s.schema.errorf(s.schema.lineOf(path), "%v", err)
}

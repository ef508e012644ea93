package skills

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLayering(t *testing.T) {
	const rule = "tool branding"
	general, warehouse := get(t, ""), get(t, "warehouse")
	alone, layered := get(t, "code-output-hygiene"), get(t, "code-output-hygiene+warehouse+warehouse")
	if text := alone.Instructions(nil); !strings.Contains(text, rule) || !strings.Contains(text, "artifacts") || alone.Version == general.Version {
		t.Errorf("an instruction-only skill must be layered on general:\n%s", text)
	}
	if layered.Name != "warehouse+code-output-hygiene" || layered.Mode != "step" || layered.Version == warehouse.Version || !strings.Contains(layered.Instructions(nil), rule) {
		t.Errorf("got %+v", layered)
	}
	if strings.Contains(general.Instructions(nil)+warehouse.Instructions(nil), rule) {
		t.Error("layering changed the base")
	}
	for name, want := range map[string]string{
		"general+warehouse": "each have a state", "testdata/order-desk": "general, ", "general+": `no skill named ""`,
	} {
		if _, err := Bundled().Get(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want %q", name, err, want)
		}
	}
}

func TestVersionFollowsMeaningAndNotSpelling(t *testing.T) {
	base := func() files {
		return files{
			"SKILL.md": plainSkill, "schema.json": "{\n\"type\": \"object\"\n}\n",
			"state.yaml":           "initial:\n  z: |\n    two\n    lines\n  b: [12345678901234567890, \"1\"]\nsubskills: [{name: a, field: f}]\n",
			"subskills/a/SKILL.md": strings.Replace(plainSkill, "mine", "a", 1), "subskills/a/state.yaml": "# Nothing.\n",
		}
	}
	original := base().load(t)
	if want := `{"z":"two\nlines\n","b":[12345678901234567890,"1"]}`; string(original.Initial) != want {
		t.Errorf("initial is %s, want %s", original.Initial, want)
	}
	windows := base()
	for name, text := range windows {
		windows[name] = "\ufeff" + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\r\n")
	}
	if got := windows.load(t); got.Version != original.Version {
		t.Error("a BOM, CRLF or missing final newline changed the version")
	}
	for name, change := range map[string][2]string{
		"SKILL.md": {"Do it", "Do not"}, "schema.json": {`"object"`, `"object","maxProperties":9`},
		"state.yaml": {"field: f", "field: g"}, "subskills/a/state.yaml": {"# Nothing.", "max_bytes: 99"},
	} {
		changed := base()
		changed[name] = strings.Replace(changed[name], change[0], change[1], 1)
		if changed.load(t).Version == original.Version {
			t.Errorf("a change to %s kept the version", name)
		}
	}
}

func TestBrokenSkillsAreRefusedWithFileLineAndCause(t *testing.T) {
	const closed = `{"additionalProperties":false,"properties":{"a":{}}}`
	for want, broken := range map[string]files{
		"SKILL.md:1: must begin with front matter":       {"SKILL.md": "# Title\n"},
		`SKILL.md:3: the name "My Skill"`:                {"SKILL.md": "---\ndescription: d\nname: My Skill\n---\nx"},
		"SKILL.md:1: the description must":               {"SKILL.md": "---\nname: a\n---\nx"},
		"SKILL.md:3: mapping value is not allowed":       {"SKILL.md": "---\nname: a\ndescription: use when: x\n---\nx"},
		"SKILL.md:4: no instructions":                    {"SKILL.md": "---\nname: a\ndescription: d\n---"},
		"SKILL.md:6: this is not UTF-8":                  {"SKILL.md": plainSkill + "caf\xe9"},
		"SKILL.md:2: other skills are layered":           {"SKILL.md": strings.Replace(plainSkill, "mine", "general", 1)},
		"schema.json:3: not valid JSON":                  {"schema.json": "{\n\"a\": 1,\noops}"},
		"schema.json:3: /properties/a/typ: unknown":      {"schema.json": "{\"properties\": {\n\t\"a\": {\n\t\t\"typ\": \"string\"}}}"},
		"state.yml:1: this file would be ignored":        {"state.yml": "keep: 1"},
		`state.yaml:2: unknown field "kep"`:              {"state.yaml": "mode: step\nkep: 1"},
		"state.yaml:2: this must be a whole number":      {"state.yaml": "mode: step\nkeep: many"},
		"state.yaml:1: this must be a list":              {"state.yaml": "immutable: goal"},
		"state.yaml:2: a second YAML document":           {"state.yaml": "keep: 1\n---\nmode: step"},
		"state.yaml:1: mode is":                          {"state.yaml": "mode: fast"},
		"state.yaml:1: YAML tags":                        {"state.yaml": "guards: !!str a"},
		"state.yaml:2: YAML tags, anchors":               {"state.yaml": "\ninitial: &a {b: *a}"},
		"state.yaml:1: this must be a whole number":      {"state.yaml": "max_bytes: 12.000"},
		"state.yaml:2: YAML is indented with spaces":     {"state.yaml": "wipe:\n\tentries: 1"},
		"state.yaml:1: max_bytes must":                   {"state.yaml": "max_bytes: 0"},
		"state.yaml:1: wipe needs":                       {"state.yaml": "wipe: {entries: 1, share: 50}"},
		"state.yaml:1: the initial state, {}, is":        {"schema.json": `{"required":["a"]}`},
		"state.yaml:2: as a patch to the initial state":  {"schema.json": closed, "state.yaml": "\nexample: {b: 1}"},
		`state.yaml:3: "b" is not a path`:                {"schema.json": closed, "state.yaml": "immutable:\n- a\n- b"},
		`state.yaml:3: "b" is not a top-level field`:     {"schema.json": closed, "state.yaml": "reducers:\n- set: .\n  field: b"},
		"state.yaml:3: set is not a valid jq expression": {"state.yaml": "reducers:\n- field: b\n  set: $nope"},
		`state.yaml:3: unknown field "when"`:             {"state.yaml": "guards:\n- tool: a\n  when: x\n  reason: r"},
		"state.yaml:2: a guard needs":                    {"state.yaml": "guards:\n- reason: r"},
		"state.yaml:2: if is not a valid jq":             {"state.yaml": "guards:\n- {if: 'import \"x\" as x; .', reason: r}"},
		"state.yaml:1: in the sub-skill a":               {"state.yaml": "subskills: [{name: a, field: f}]"},
		`state.yaml:1: the name "../a"`:                  {"state.yaml": "subskills: [{name: ../a, field: f}]"},
	} {
		dir := broken.write(t, t.TempDir())
		if _, err := Load(dir); err == nil || !strings.HasPrefix(err.Error(), dir+string(filepath.Separator)+want) {
			t.Errorf("error %v\nwant %s", err, want)
		}
	}
}

func link(t *testing.T, target, name string) {
	t.Helper()
	if err := os.Symlink(target, name); err != nil {
		t.Fatal(err)
	}
}

func TestLoadsWhatAConfigMapMounts(t *testing.T) {
	for _, inner := range []string{"", "mine"} {
		mount := t.TempDir()
		files{"state.yaml": "keep: 0"}.write(t, filepath.Join(mount, "..2026_01_01", inner))
		link(t, "..2026_01_01", filepath.Join(mount, "..data"))
		names := []string{inner}
		if inner == "" {
			names = []string{"SKILL.md", "state.yaml"}
		}
		for _, name := range names {
			link(t, filepath.Join("..data", name), filepath.Join(mount, name))
		}
		if s := get(t, "mine", mount, mount); s.Keep == nil || *s.Keep != 0 {
			t.Errorf("keep is %v", s.Keep)
		}
		if name, err := NameOf(filepath.Join(mount, inner)); name != "mine" {
			t.Errorf("NameOf gives %q, %v", name, err)
		}
	}
}

func TestLoadRefusesFoldersThatMakeNoSense(t *testing.T) {
	loop := files{"state.yaml": "subskills: [{name: mine, field: f}]", "subskills/.keep": ""}.write(t, t.TempDir())
	link(t, "..", filepath.Join(loop, "subskills", "mine"))
	for want, dirs := range map[string][]string{
		"cannot read the skill folder": {filepath.Join(t.TempDir(), "absent")},
		"holds no SKILL.md":            {t.TempDir()},
		"nested at most 2 deep":        {loop},
		"different skills named":       {files{}.write(t, t.TempDir()), files{"state.yaml": ""}.write(t, t.TempDir())},
	} {
		if _, err := Load(dirs...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
}

func TestOwnSkillReplacesABundledOne(t *testing.T) {
	dir := files{"SKILL.md": strings.Replace(plainSkill, "mine", "general", 1), "state.yaml": "max_bytes: 99"}.write(t, t.TempDir())
	if own, bundled := get(t, "", dir), get(t, ""); own.MaxBytes != 99 || bundled.MaxBytes != 12000 {
		t.Errorf("limits are %d and %d", own.MaxBytes, bundled.MaxBytes)
	}
}

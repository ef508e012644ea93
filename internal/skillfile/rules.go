package skillfile

import "slices"

// Rules is state.yaml. docs/skills.md gives the meaning of each key.
type Rules struct {
	Mode      string     `yaml:"mode" json:",omitempty"`
	Keep      *Count     `yaml:"keep" json:",omitempty"`
	MaxBytes  *Count     `yaml:"max_bytes" json:",omitempty"`
	Recall    *bool      `yaml:"recall" json:",omitempty"`
	Index     *bool      `yaml:"index" json:",omitempty"`
	Initial   JSON       `yaml:"initial" json:",omitempty"`
	Example   JSON       `yaml:"example" json:",omitempty"`
	Immutable []string   `yaml:"immutable" json:",omitempty"`
	Wipe      *Wipe      `yaml:"wipe" json:",omitempty"`
	Guards    []Guard    `yaml:"guards" json:",omitempty"`
	Reducers  []Reducer  `yaml:"reducers" json:",omitempty"`
	Subskills []Subskill `yaml:"subskills" json:",omitempty"`
}

// Wipe limits what a patch may delete. It must exceed both to be rejected.
type Wipe struct {
	// Entries is the allowance for each exchange absorbed.
	Entries Count `yaml:"entries"`
	// Share is of all entries in the state, from 0 to 1.
	Share float64 `yaml:"share"`
}

// Trigger selects actions. An empty part selects all.
type Trigger struct {
	Tool string `yaml:"tool"`
	If   string `yaml:"if"`
}

// Guard refuses the actions that it selects.
type Guard struct {
	Trigger `yaml:",inline"`
	Reason  string `yaml:"reason"`
}

// Reducer sets a field after the actions that it selects.
type Reducer struct {
	Trigger `yaml:",inline"`
	Field   string `yaml:"field"`
	Set     string `yaml:"set"`
}

// Subskill runs the skill in subskills/NAME between two actions, and then sets
// a field from its state.
type Subskill struct {
	Name  string   `yaml:"name"`
	Enter *Trigger `yaml:"enter"`
	Leave *Trigger `yaml:"leave"`
	Field string   `yaml:"field"`
	Set   string   `yaml:"set"`
}

func (s *Source) readRules(f Folder) (err error) {
	if misnamed, _ := f.read("state.yml"); misnamed.text != nil {
		return misnamed.errorf(1, "this file would be ignored; rename it to %s", RulesFile)
	}
	if s.rules, err = f.read(RulesFile); err != nil || s.rules.text == nil {
		return err
	}
	if err := s.rules.decodeStrictly(&s.Rules); err != nil {
		return err
	}
	switch r := s.Rules; {
	case !slices.Contains([]string{"", "step", "auto", "off"}, r.Mode):
		return s.RulesError("mode", "mode is %q; it must be step, auto or off", r.Mode)
	case r.MaxBytes != nil && *r.MaxBytes == 0:
		return s.RulesError("max_bytes", "max_bytes must be above 0")
	case r.Wipe != nil && (r.Wipe.Entries < 1 || !(r.Wipe.Share >= 0 && r.Wipe.Share < 1)):
		return s.RulesError("wipe", "wipe needs entries of 1 or more, and a share from 0 to below 1, such as {entries: 3, share: 0.5}")
	}
	return nil
}

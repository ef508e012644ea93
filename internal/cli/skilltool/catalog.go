// Package skilltool does the work of the skills commands.
package skilltool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/internal/cli/replay"
	"github.com/stateproxy/stateproxy/internal/skillfile"
	"github.com/stateproxy/stateproxy/skills"
	"github.com/stateproxy/stateproxy/tokenize"
)

// Catalog is a library that remembers where each skill came from.
type Catalog struct {
	library *skills.Library
	entries map[string]entry
}

type entry struct {
	folder skillfile.Folder
	source *skillfile.Source
}

// Open loads the bundled skills and those in dirs.
func Open(dirs ...string) (*Catalog, error) {
	library, err := skills.Load(dirs...)
	if err != nil {
		return nil, err
	}
	c := &Catalog{library: library, entries: map[string]entry{}}
	roots := []skillfile.Folder{skillfile.Bundled()}
	for _, dir := range dirs {
		roots = append(roots, skillfile.Dir(dir))
	}
	for _, root := range roots {
		folders, err := skillfile.Find(root)
		if err != nil {
			return nil, err
		}
		for _, folder := range folders {
			source, err := skillfile.Read(folder)
			if err != nil {
				return nil, err
			}
			c.entries[source.Name] = entry{folder, source}
		}
	}
	return c, nil
}

// OpenFor is Open for a command whose argument is a skill's name or its folder.
// It returns the name. A loaded skill's name wins over a folder: ./NAME is the
// folder.
func OpenFor(nameOrDir string, dirs ...string) (*Catalog, string, error) {
	c, err := Open(dirs...)
	if err != nil {
		return nil, "", err
	}
	_, unknown := c.library.Get(nameOrDir)
	if _, missing := os.Stat(nameOrDir); unknown == nil || missing != nil && !strings.ContainsAny(nameOrDir, `/\`) {
		return c, nameOrDir, unknown
	}
	name, err := skills.NameOf(nameOrDir)
	if err != nil {
		return nil, "", err
	}
	c, err = Open(append(slices.Clone(dirs), nameOrDir)...)
	return c, name, err
}

// Info describes a skill as it would be used.
type Info struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description"`
	// Folder is empty for a combination of skills.
	Folder string `json:"folder,omitempty"`
	// State is who keeps it: model, runtime, both, or none if the skill is
	// instructions only. The remaining fields are then of its use with general.
	State        string          `json:"state"`
	Mode         string          `json:"mode,omitempty"`
	Keep         *int            `json:"keep,omitempty"`
	MaxBytes     int             `json:"max_bytes"`
	Recall       bool            `json:"recall"`
	Index        bool            `json:"index"`
	Guarded      bool            `json:"guarded"`
	Initial      json.RawMessage `json:"initial"`
	Instructions string          `json:"instructions"`
	Tokens       int             `json:"instruction_tokens"`
}

// Describe takes any name that a request could give.
func (c *Catalog) Describe(name string) (Info, error) {
	s, err := c.library.Get(name)
	if err != nil {
		return Info{}, err
	}
	instructions := s.Instructions(s.Initial)
	return Info{
		Name: s.Name, Version: s.Version, Description: s.Description, Folder: c.entries[s.Name].folder.Path, State: c.keeper(s),
		Mode: s.Mode, Keep: s.Keep, MaxBytes: s.MaxBytes, Recall: s.Recall, Index: s.Index, Guarded: s.Guarded(),
		Initial: s.Initial, Instructions: instructions, Tokens: tokenize.Count(instructions),
	}, nil
}

func (c *Catalog) keeper(s *skills.Skill) string {
	base, _, _ := strings.Cut(s.Name, "+")
	switch source := c.entries[base].source; {
	case source.Schema == nil:
		return "none"
	case s.Derived():
		return "runtime"
	case len(source.Rules.Reducers)+len(source.Rules.Subskills) > 0:
		return "both"
	}
	return "model"
}

// List describes every skill, by name.
func (c *Catalog) List() ([]Info, error) {
	var infos []Info
	for _, name := range slices.Sorted(maps.Keys(c.entries)) {
		info, err := c.Describe(name)
		if err != nil {
			return nil, err
		}
		infos = append(infos, info)
	}
	return infos, nil
}

// Verdict is the outcome of checking one folder.
type Verdict struct {
	Folder  string `json:"folder"`
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
	Error   string `json:"error,omitempty"`
	// Warnings are what other programs that read skills may refuse.
	Warnings []string `json:"warnings,omitempty"`
	Against  *Trial   `json:"against,omitempty"`
}

// Check loads each skill in dirs on its own, and then all together. The error
// is nil only if serve would start with them, and they have no sure fault on the transcripts.
func Check(ctx context.Context, transcripts []replay.Transcript, dirs ...string) ([]Verdict, error) {
	verdicts, broken, failing := []Verdict{}, 0, 0
	for _, dir := range dirs {
		folders, err := skillfile.Find(skillfile.Dir(dir))
		if err != nil {
			verdicts, broken = append(verdicts, Verdict{Folder: dir, Error: err.Error()}), broken+1
		}
		for _, folder := range folders {
			verdict := Verdict{Folder: filepath.Clean(folder.Path)}
			if err := verdict.fill(ctx, folder, transcripts); err != nil {
				verdict.Error, broken = err.Error(), broken+1
			} else if verdict.fails() {
				failing++
			}
			verdicts = append(verdicts, verdict)
		}
	}
	if broken > 0 {
		return verdicts, fmt.Errorf("%d of %d cannot be loaded", broken, len(verdicts))
	}
	_, err := skills.Load(dirs...)
	if err == nil && failing > 0 {
		err = fmt.Errorf("%d of %d would go wrong on these runs", failing, len(verdicts))
	}
	return verdicts, err
}

func (v *Verdict) fails() bool { return v.Against != nil && len(v.Against.Errors) > 0 }

func (v *Verdict) fill(ctx context.Context, folder skillfile.Folder, transcripts []replay.Transcript) error {
	library, err := skills.Load(folder.Path)
	if err != nil {
		return err
	}
	source, err := skillfile.Read(folder)
	if err != nil {
		return err
	}
	s, err := library.Get(source.Name)
	if err != nil {
		return err
	}
	v.Name, v.Version = s.Name, s.Version
	for _, warning := range source.Unportable(folder) {
		v.Warnings = append(v.Warnings, warning.Error())
	}
	if len(transcripts) > 0 {
		v.Against, err = try(ctx, s, folder, transcripts)
	}
	return err
}

func alreadyThere(path string, err error) error {
	if errors.Is(err, os.ErrExist) {
		return fmt.Errorf("%s already exists; remove it or choose another name", path)
	}
	return err
}

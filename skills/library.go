package skills

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/stateproxy/stateproxy/internal/skillfile"
)

const defaultSkill = "general"

// Library is a fixed set of skills. It is safe for concurrent use.
type Library struct {
	skills map[string]*Skill
}

// Bundled returns the skills that are built in.
func Bundled() *Library { return bundled() }

// A broken bundled skill fails every test, so these panics cannot be shipped.
var bundled = sync.OnceValue(func() *Library {
	folders, err := skillfile.Find(skillfile.Bundled())
	if err != nil {
		panic(err)
	}
	library, err := new(Library).with(folders)
	if err != nil {
		panic(err)
	}
	return library
})

// Load returns the bundled skills and those in dirs, each of which is a skill's
// folder or a folder of such. A skill replaces a bundled one of the same name.
// The error names the file, line and cause for every broken skill.
func Load(dirs ...string) (*Library, error) {
	var folders []skillfile.Folder
	for _, dir := range dirs {
		found, err := skillfile.Find(skillfile.Dir(dir))
		if err != nil {
			return nil, err
		}
		folders = append(folders, found...)
	}
	return Bundled().with(folders)
}

// NameOf returns the name of the skill whose folder is dir.
func NameOf(dir string) (string, error) {
	source, err := skillfile.Read(skillfile.Dir(dir))
	if err != nil {
		return "", err
	}
	return source.Name, nil
}

func (l *Library) with(folders []skillfile.Folder) (*Library, error) {
	extended := &Library{skills: map[string]*Skill{}}
	maps.Copy(extended.skills, l.skills)
	var errs []error
	paths := map[string]string{}
	for _, folder := range folders {
		skill, err := load(folder, 0)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		if first, twice := paths[skill.Name]; twice && extended.skills[skill.Name].Version != skill.Version {
			errs = append(errs, fmt.Errorf("%s and %s are different skills named %q; rename one", first, folder.Path, skill.Name))
		}
		paths[skill.Name], extended.skills[skill.Name] = folder.Path, skill
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return extended, nil
}

// Get returns a skill by name; "" is general. Names joined by "+" layer
// instruction-only skills on the one that has a state, or else on general.
func (l *Library) Get(name string) (*Skill, error) {
	if name == "" {
		name = defaultSkill
	}
	var base *Skill
	var layers []*Skill
	for part := range strings.SplitSeq(name, "+") {
		skill, ok := l.skills[part]
		switch {
		case !ok:
			return nil, fmt.Errorf("no skill named %.80q is loaded; the skills are %s", part, strings.Join(slices.Sorted(maps.Keys(l.skills)), ", "))
		case skill == base || slices.Contains(layers, skill):
		case skill.schema == nil:
			layers = append(layers, skill)
		case base != nil:
			return nil, fmt.Errorf("%s and %s each have a state of their own; only instruction-only skills can be layered", base.Name, skill.Name)
		default:
			base = skill
		}
	}
	if base == nil {
		return l.skills[defaultSkill].layered("", layers), nil
	}
	return base.layered(base.Name, layers), nil
}

// General reports whether the state is general memory, which always has a goal.
// A task's own state can be empty and true, as for a warehouse with no stock.
func (s *Skill) General() bool { return s.general }

// layered returns s with the layers' instructions after its own. name is what
// the caller called s, if anything.
func (s *Skill) layered(name string, layers []*Skill) *Skill {
	if len(layers) == 0 {
		return s
	}
	combined := *s
	if name == "" {
		combined.Description = layers[0].Description
	}
	for _, layer := range layers {
		name += "+" + layer.Name
		combined.Version = digest(combined.Version, layer.Version)
		combined.body += "\n\n" + layer.body
	}
	combined.Name = strings.TrimPrefix(name, "+")
	return &combined
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:6])
}

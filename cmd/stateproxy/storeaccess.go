package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/spf13/cobra"

	"github.com/stateproxy/stateproxy/internal/display"
	"github.com/stateproxy/stateproxy/internal/sessions"
	"github.com/stateproxy/stateproxy/internal/storage"
	"github.com/stateproxy/stateproxy/skills"
)

// storeAccess gives the commands that work on a server's store the same
// settings as the server: from a flag, else a variable, else its config file.
type storeAccess struct {
	store, ttl, config string
	skills             []string
	json               bool
	// creates lets a command make a store file that does not exist yet.
	creates bool
	// routes are the names in the config file, if there is one.
	routes map[string]routeSkill
}

type routeSkill struct {
	Skill string `yaml:"skill"`
}

func (a *storeAccess) addFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&a.store, "store", "", "Redis URL or SQLite file (default: STATEPROXY_STORE, the config file's, then the file in your state folder)")
	flags.StringVar(&a.config, "config", "", "the server's YAML config file (default: STATEPROXY_CONFIG)")
	flags.BoolVar(&a.json, "json", false, "print JSON")
}

// run opens the store for the length of a command.
func (a *storeAccess) run(command func(*cobra.Command, []string, sessions.Service) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := a.resolve(); err != nil {
			return err
		}
		library, err := skills.Load(a.skills...)
		if err != nil {
			// A broken skill must not stand between an operator and pause.
			if cmd.Flags().Lookup("skills-dir") != nil {
				return err
			}
			library = skills.Bundled()
		}
		backend, err := a.open()
		if err != nil {
			return err
		}
		defer backend.Close()
		err = command(cmd, args, sessions.Service{Store: backend, Ledger: backend, Skills: library})
		if _, silent := errors.AsType[exitCode](err); err == nil || silent {
			return err
		}
		// An error may quote Σ or a file.
		return errors.New(display.Text(err.Error()))
	}
}

func (a *storeAccess) resolve() error {
	var file struct {
		Store  string                `yaml:"store"`
		TTL    string                `yaml:"ttl"`
		Skills any                   `yaml:"skills-dir"`
		Skill  string                `yaml:"skill"`
		Routes map[string]routeSkill `yaml:"routes"`
	}
	if a.config = cmp.Or(a.config, os.Getenv("STATEPROXY_CONFIG")); a.config != "" {
		source, err := os.ReadFile(a.config)
		if err != nil {
			return fmt.Errorf("--config: %w", err)
		}
		// The lines around an error may hold a password.
		if err := yaml.Unmarshal([]byte(strings.TrimPrefix(string(source), "\uFEFF")), &file); err != nil {
			return fmt.Errorf("%s: %s", a.config, yaml.FormatError(err, false, false))
		}
	}
	a.store = cmp.Or(a.store, os.Getenv("STATEPROXY_STORE"), file.Store)
	a.ttl = cmp.Or(a.ttl, os.Getenv("STATEPROXY_TTL"), file.TTL, "0")
	a.routes = file.Routes
	if len(a.skills) == 0 {
		a.skills = folderList(os.Getenv("STATEPROXY_SKILLS_DIR"))
	}
	if len(a.skills) == 0 {
		a.skills = folderList(file.Skills)
	}
	a.addSkillFolders(cmp.Or(os.Getenv("STATEPROXY_SKILL"), file.Skill))
	for _, route := range file.Routes {
		a.addSkillFolders(route.Skill)
	}
	return nil
}

// addSkillFolders takes those layers of a skill setting that are folders and not names.
func (a *storeAccess) addSkillFolders(setting string) {
	for layer := range strings.SplitSeq(setting, "+") {
		if strings.ContainsAny(layer, `/\`) && !slices.Contains(a.skills, layer) {
			a.skills = append(a.skills, layer)
		}
	}
}

func folderList(setting any) (folders []string) {
	switch value := setting.(type) {
	case string:
		return strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
	case []any:
		for _, folder := range value {
			folders = append(folders, fmt.Sprint(folder))
		}
	}
	return folders
}

func (a *storeAccess) open() (storage.Backend, error) {
	if a.store == storage.Memory {
		return nil, errors.New("a memory store is inside the server's process; use its admin API, or give both a file or Redis with --store")
	}
	ttl, err := time.ParseDuration(a.ttl)
	if err != nil {
		return nil, fmt.Errorf("--ttl: %w; write a duration such as 168h", err)
	}
	path, err := storage.Path(a.store)
	if err != nil {
		return nil, err
	}
	// A mistyped path would otherwise be an empty store, and a pause in it would stop nothing.
	if _, err := os.Stat(path); path != "" && a.store != "" && !a.creates && errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no store at %s; give the --store that the server uses", path)
	}
	return storage.Open(a.store, ttl)
}

// print writes value as JSON if that was asked for, and otherwise the text.
func (a *storeAccess) print(cmd *cobra.Command, value any, format string, args ...any) error {
	if a.json {
		return display.JSON(cmd.OutOrStdout(), value)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), display.Text(fmt.Sprintf(format, args...)))
	return err
}

package skilltool

import (
	"bytes"
	"embed"
	"os"
	"path/filepath"

	"github.com/stateproxy/stateproxy/internal/skillfile"
)

//go:embed template
var template embed.FS

// New makes the folder dir, with a working skill named after it.
func New(dir string) error {
	dir = filepath.Clean(dir)
	name := filepath.Base(dir)
	if err := skillfile.CheckName(name); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return alreadyThere(dir, err)
	}
	for _, file := range []string{skillfile.SkillFile, skillfile.SchemaFile, skillfile.RulesFile} {
		text, err := template.ReadFile("template/" + file)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, file), bytes.ReplaceAll(text, []byte("NAME"), []byte(name)), 0o644); err != nil {
			return err
		}
	}
	return nil
}

package terminal

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/envs"
	"github.com/stateproxy/stateproxy/envs/internal/sim"
)

type shell struct {
	cwd string
	// files maps absolute paths to contents.
	files map[string]string
}

var (
	// Words are held to this alphabet, so output that repeats one cannot pass for more.
	plainWord  = regexp.MustCompile(`^(?:[\w./-]{1,80}|>)$`)
	unquote    = strings.NewReplacer(`"`, "", "'", "", ">", " > ")
	errCommand = errors.New("command not understood; use pwd, cd DIR, ls [DIR], cat FILE, echo WORD > FILE, mv FILE DIR or rm FILE")
)

// run is verbose, as with -v, since the command itself may no longer be shown.
func (s *shell) run(a envs.Action) (string, error) {
	words := strings.Fields(unquote.Replace(a.Arguments["command"]))
	if a.Tool != "run" || len(words) == 0 || slices.ContainsFunc(words, func(word string) bool { return !plainWord.MatchString(word) }) {
		return "", errCommand
	}
	switch command, args := words[0], words[1:]; {
	case command == "pwd" && len(args) == 0:
		return s.cwd, nil
	case command == "cd" && len(args) == 1:
		return s.changeFolder(s.resolve(args[0]))
	case command == "ls" && len(args) <= 1:
		return s.list(s.resolve(strings.Join(args, "")))
	case command == "echo" && len(args) == 3 && args[1] == ">":
		return s.write(s.resolve(args[2]), args[0])
	case command == "mv" && len(args) == 2, (command == "cat" || command == "rm") && len(args) == 1:
		return s.useFile(command, s.resolve(args[0]), s.resolve(args[len(args)-1]))
	}
	return "", errCommand
}

func (s *shell) resolve(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(s.cwd, name)
}

func checkFolder(folder string) error {
	if !slices.Contains(folders, folder) {
		return fmt.Errorf("%s: not one of the folders in %s", folder, root)
	}
	return nil
}

func (s *shell) changeFolder(folder string) (string, error) {
	if err := checkFolder(folder); err != nil && folder != root {
		return "", err
	}
	s.cwd = folder
	return "now in " + folder, nil
}

func (s *shell) list(folder string) (string, error) {
	if err := checkFolder(folder); err != nil && folder != root {
		return "", err
	}
	listing := "in " + folder + ":"
	for _, entry := range slices.Concat(folders, sim.Keys(s.files)) {
		if path.Dir(entry) == folder {
			listing += " " + path.Base(entry)
		}
	}
	return listing, nil
}

func (s *shell) write(file, content string) (string, error) {
	if err := checkFolder(path.Dir(file)); err != nil {
		return "", err
	}
	s.files[file] = content
	return "wrote " + file, nil
}

func (s *shell) useFile(command, file, to string) (string, error) {
	content, exists := s.files[file]
	switch {
	case !exists:
		return "", fmt.Errorf("%s: no such file", file)
	case command == "cat":
		return file + " holds " + content, nil
	case command == "rm":
		delete(s.files, file)
		return "removed " + file, nil
	case slices.Contains(folders, to):
		to = path.Join(to, path.Base(file))
	}
	if err := checkFolder(path.Dir(to)); err != nil {
		return "", err
	}
	return s.rename(file, to), nil
}

func (s *shell) rename(from, to string) string {
	content := s.files[from]
	delete(s.files, from)
	s.files[to] = content
	return "renamed " + from + " -> " + to
}

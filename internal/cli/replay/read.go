package replay

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/stateproxy/stateproxy/internal/cli/display"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/textfile"
	"github.com/stateproxy/stateproxy/internal/wire/protocols"
)

// maxProblems bounds the error for a folder of the wrong files.
const maxProblems = 10

// Load reads the runs in files and folders. Its error names the file and line
// of whatever it cannot read.
func Load(paths ...string) (*Recordings, error) {
	files, err := listFiles(paths)
	if err != nil {
		return nil, err
	}
	recordings := newRecordings()
	var problems []error
	for _, path := range files {
		if err := recordings.readFile(path); err != nil {
			problems = append(problems, errors.New(display.Text(err.Error())))
		}
	}
	if more := len(problems) - maxProblems; more > 0 {
		problems = append(problems[:maxProblems], fmt.Errorf("and %d more files", more))
	}
	if len(problems) == 0 && len(recordings.Runs) == 0 {
		return nil, errors.New("nothing to replay: in every request the provider holds the history (previous_response_id or conversation)")
	}
	return recordings, errors.Join(problems...)
}

func listFiles(paths []string) (files []string, err error) {
	seen := map[string]bool{}
	for _, path := range paths {
		found, err := filesUnder(path)
		if err != nil {
			return nil, err
		}
		for _, file := range found {
			if !seen[file] {
				files, seen[file] = append(files, file), true
			}
		}
	}
	return files, nil
}

func filesUnder(root string) (files []string, err error) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return []string{filepath.Clean(root)}, err
	}
	// The separator makes the walk follow a root that is a link.
	root += string(filepath.Separator)
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		hidden := err == nil && path != root && strings.HasPrefix(entry.Name(), ".")
		switch {
		case err != nil:
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && !entry.IsDir() && slices.Contains([]string{".json", ".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(path))):
			files = append(files, path)
		}
		return err
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s holds no .json, .jsonl or .ndjson file; record some with 'stateproxy serve --capture DIR'", filepath.Clean(root))
	}
	return files, err
}

// source is a file's text, in UTF-8.
type source struct {
	path string
	text []byte
}

// line is the number of the line on which part, a slice of the text, begins.
func (s source) line(part []byte) int {
	before := s.text[:cap(s.text)-cap(part)]
	return 1 + bytes.Count(before, []byte("\n")) + bytes.Count(before, []byte("\r")) - bytes.Count(before, []byte("\r\n"))
}

func (s source) errorAt(part []byte, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", s.path, s.line(part), fmt.Sprintf(format, args...))
}

// betweenValues includes the byte-order marks of files that were joined, and
// the end-of-file mark that Windows' copy command adds.
const betweenValues = " \t\r\n\ufeff\x1a\x00"

// values splits the text into its top-level JSON values, each a slice of it.
func (s source) values() (values [][]byte, err error) {
	for rest := s.text; ; {
		if rest = bytes.TrimLeft(rest, betweenValues); len(rest) == 0 {
			return values, nil
		}
		value, err := jsontext.NewDecoder(bytes.NewBuffer(rest), jsontext.AllowInvalidUTF8(true)).ReadValue()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && !errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, s.errorAt(rest[min(int(syntax.ByteOffset), len(rest)):], "not valid JSON: %v", syntax.Err)
		}
		if err != nil {
			return nil, s.errorAt(rest, "the JSON that starts here never ends; the file may have been cut short")
		}
		values, rest = append(values, rest[:len(value)]), rest[len(value):]
	}
}

func (r *Recordings) readFile(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	s := source{path: path, text: textfile.DecodeExport(data)}
	values, err := s.values()
	if err != nil {
		return err
	}
	if len(values) == 0 {
		return fmt.Errorf("%s:1: the file is empty; expected %s", path, expectedForms)
	}
	// An export may wrap its lines in one array.
	if first := rawjson.First(values[0]); len(values) == 1 && (rawjson.IsArray(first) || protocols.ForRecording(first) != nil) {
		values = elements(values[0])
	}
	for _, value := range values {
		name := path
		if len(values) > 1 {
			name = fmt.Sprintf("%s:%d", path, s.line(value))
		}
		if err := r.add(s, name, value); err != nil {
			return err
		}
	}
	return nil
}

// elements are slices of array that keep its capacity, from which source.line works.
func elements(array []byte) (all [][]byte) {
	for element := range rawjson.Elements(array) {
		array = within(array, element)
		all, array = append(all, array[:len(element)]), array[len(element):]
	}
	return all
}

// within returns whole from the first occurrence of part on.
func within(whole, part []byte) []byte { return whole[max(0, bytes.Index(whole, part)):] }

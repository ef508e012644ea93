//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// corpus lists the files of Go's own source, in a fixed shuffled order.
type corpus []string

func openCorpus() (c corpus, err error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("asking go for its source tree: %w", err)
	}
	// The slash follows a src that is a link, as Debian's is.
	err = filepath.WalkDir(filepath.Join(strings.TrimSpace(string(root)), "src")+"/", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "testdata" {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, ".go") {
			c = append(c, path)
		}
		return err
	})
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(c), func(i, j int) { c[i], c[j] = c[j], c[i] })
	return c, err
}

// reader hands out each part of the corpus once.
type reader struct {
	corpus corpus
	rest   []byte
	// again, if set, follows each time the corpus is used up. Messages still differ, in their ids.
	again corpus
}

// quote returns the next n bytes as a JSON string.
func (r *reader) quote(n int) ([]byte, error) {
	for len(r.rest) < n {
		if len(r.corpus) == 0 {
			r.corpus = r.again
		}
		if len(r.corpus) == 0 {
			return nil, errors.New("the sessions have used up Go's source tree, and text must not repeat; lower --scale or --open-streams")
		}
		file, err := os.ReadFile(r.corpus[0])
		if err != nil {
			return nil, err
		}
		// Generated tables repeat themselves, which would flatter a cache.
		if r.corpus = r.corpus[1:]; !bytes.Contains(file[:min(len(file), 1000)], []byte("DO NOT EDIT")) {
			r.rest = append(r.rest, file...)
		}
	}
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(strings.ToValidUTF8(string(r.rest[:n]), ""))
	r.rest = r.rest[n:]
	return bytes.TrimSpace(quoted.Bytes()), err
}

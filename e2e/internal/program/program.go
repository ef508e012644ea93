// Package program builds stateproxy for the tests that run it.
package program

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var build = sync.OnceValues(func() (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the repository: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	testFolder, err := os.Getwd()
	if err != nil {
		return "", err
	}
	readSourceFolders(root)
	// A lasting path spares each run the link. Packages are tested side by side,
	// so each has its own, and none replaces a file that another is starting.
	path := filepath.Join(root, ".tools", "e2e", filepath.Base(testFolder), "stateproxy")
	cmd := exec.Command("go", "build", "-trimpath", "-o", path, "./cmd/stateproxy")
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building stateproxy: %w\n%s", err, output)
	}
	return path, nil
})

// readSourceFolders makes a test's cached result depend on the program's source:
// go test reuses a result unless a folder that the test itself read has changed.
func readSourceFolders(root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
}

// Path is that of a static build of the working tree.
func Path(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

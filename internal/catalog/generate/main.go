// Command generate writes the catalog's table from the newest release of
// LiteLLM, which pip fetches with the user's own settings. None of it is run.
package main

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/stateproxy/stateproxy/internal/catalog"
)

const dataFile = "litellm/model_prices_and_context_window_backup.json"

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, arguments []string) error {
	if len(arguments) != 1 {
		return errors.New("give the file to write")
	}
	data, version, err := download(ctx)
	if err != nil {
		return err
	}
	source := catalog.Source{Source: "LiteLLM (MIT, see NOTICE)", Version: version, Date: time.Now().UTC().Format(time.DateOnly)}
	table, err := convert(data, source)
	if err != nil {
		return fmt.Errorf("LiteLLM %s: %w", version, err)
	}
	return os.WriteFile(arguments[0], table, 0o600)
}

func download(ctx context.Context) (data []byte, version string, err error) {
	folder, err := os.MkdirTemp("", "litellm")
	if err != nil {
		return nil, "", err
	}
	defer os.RemoveAll(folder)
	pip := exec.CommandContext(ctx, "python3", "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder, "litellm")
	pip.Stderr = os.Stderr
	if err := pip.Run(); err != nil {
		return nil, "", fmt.Errorf("python3 -m pip download litellm: %w", err)
	}
	wheels, _ := fs.Glob(os.DirFS(folder), "litellm-*.whl") // fails only on a bad pattern
	if len(wheels) != 1 {
		return nil, "", fmt.Errorf("pip left %d wheels of litellm, not one", len(wheels))
	}
	wheel, err := zip.OpenReader(filepath.Join(folder, wheels[0]))
	if err != nil {
		return nil, "", err
	}
	defer wheel.Close()
	data, err = fs.ReadFile(wheel, dataFile)
	return data, strings.Split(wheels[0], "-")[1], err
}

//go:build install && linux

package install

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"gotest.tools/v3/assert"

	"github.com/stateproxy/stateproxy/e2e/internal/rig"
)

// TestMain, given the argument agent, takes 30 steps and exits with status 7.
func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != "agent" {
		m.Run()
		return
	}
	agent := rig.NewAgent("")
	for range 30 {
		if err := agent.Step(context.Background(), strings.TrimSuffix(os.Getenv("OPENAI_BASE_URL"), "/v1")); err != nil {
			panic(err)
		}
	}
	os.Exit(7)
}

// machine has an empty home, and a PATH with no Go on it.
type machine struct {
	*testing.T
	home, bin string
}

func newMachine(t *testing.T, programs ...string) machine {
	m := machine{t, t.TempDir(), t.TempDir()}
	for _, program := range append(programs, "sh") {
		path, err := exec.LookPath(program)
		assert.NilError(t, err)
		assert.NilError(t, os.Symlink(path, filepath.Join(m.bin, filepath.Base(program))))
	}
	return m
}

func (m machine) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(m.Context(), "sh", "-c", script)
	cmd.Dir = m.home
	cmd.Env = []string{"HOME=" + m.home, "PATH=" + m.bin, "DIST=" + fromRoot(m.T, "dist"), "AGENT=" + os.Args[0]}
	return cmd
}

func (m machine) foldsWith(stateproxy string) {
	upstream := rig.StartUpstream(m.T)
	cmd := m.command(stateproxy + ` run --json --fold-after 2000 --prices read=1 --upstream ` + upstream.URL + `/v1 -- "$AGENT" agent`)
	output, err := cmd.CombinedOutput()
	exit, exited := errors.AsType[*exec.ExitError](err)
	assert.Assert(m, exited && exit.ExitCode() == 7, "%v: %s", err, output)
	totals := gjson.GetBytes(output, "totals")
	assert.Assert(m, totals.Get("steps").Int() == 30 && totals.Get("compacted").Int() > 0 && upstream.Folds.Load() > 0, "%s", output)
}

func fromRoot(t *testing.T, path string) string {
	path, err := filepath.Abs(filepath.Join("..", "..", path))
	assert.NilError(t, err)
	return path
}

func TestWheel(t *testing.T) {
	tools := fromRoot(t, ".tools/envs/uv/bin")
	m := newMachine(t, tools+"/python3", tools+"/uv", tools+"/uvx")
	rig.Run(t, m.command(tools+`/python3 -m venv venv && venv/bin/pip install --no-index --find-links "$DIST" stateproxy`))
	m.foldsWith("venv/bin/stateproxy")
	m.foldsWith(`uvx --quiet --offline --no-index --find-links "$DIST" stateproxy`)
}

func TestNPMPackage(t *testing.T) {
	m := newMachine(t, "node", "npm")
	npm, err := filepath.EvalSymlinks(filepath.Join(m.bin, "npm"))
	assert.NilError(t, err)
	assert.NilError(t, os.Symlink(filepath.Join(filepath.Dir(npm), "npx-cli.js"), filepath.Join(m.bin, "npx")))
	rig.Run(t, m.command(`npm install --offline --no-audit --no-update-notifier "$DIST"/stateproxy-*.tgz`))
	m.foldsWith("npx --offline --no-update-notifier stateproxy")

	// This is how the launcher works on Windows and on older Node.
	m.foldsWith(`node --import 'data:text/javascript,delete process.execve' node_modules/.bin/stateproxy`)
}

//go:build linux

// Package rig runs the real binary between scripted agents and a scripted
// model, and checks that no fact is lost or shown to another session.
package rig

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stateproxy/stateproxy/e2e/internal/program"
	"github.com/stateproxy/stateproxy/internal/testkit/redistest"
)

// Root is the repository, as seen from a package directly under e2e.
var Root, _ = filepath.Abs("../..")

// Command is stateproxy with none of the developer's settings or state.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(program.Path(t), args...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	return cmd
}

// Run returns the output of a command that must succeed.
func Run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd.Args, err, output, &stderr)
	}
	return string(output)
}

// Process is a program that runs until the test ends.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	output output
	exited chan struct{}
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

// Start runs cmd, and keeps what it prints.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// A test that panics or times out runs no cleanup.
	cmd.SysProcAttr.Pdeathsig, cmd.SysProcAttr.Setpgid = syscall.SIGKILL, true
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // ExitCode reports it
		close(p.exited)
	}()
	t.Cleanup(p.Kill)
	return p
}

// Log is all that the process has printed.
func (p *Process) Log() string {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	return p.output.text.String()
}

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Await waits for done to hold, and fails if the process exits first.
func (p *Process) Await(what string, done func() bool) {
	p.t.Helper()
	redistest.Eventually(p.t, what, func() bool {
		running := p.Running()
		if done() {
			return true
		}
		if !running {
			p.t.Fatalf("%v exited while the test waited for %s:\n%s", p.cmd.Args, what, p.Log())
		}
		return false
	})
}

// AwaitLog waits for the process to print text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	p.Await(fmt.Sprintf("%q", text), func() bool { return strings.Contains(p.Log(), text) })
}

// Terminate sends SIGTERM.
func (p *Process) Terminate() { _ = p.cmd.Process.Signal(syscall.SIGTERM) }

// ExitCode waits for the process to exit.
func (p *Process) ExitCode() int {
	p.t.Helper()
	redistest.Eventually(p.t, "the process to exit", func() bool { return !p.Running() })
	return p.cmd.ProcessState.ExitCode()
}

// Kill sends SIGKILL to the process and its children, and waits.
func (p *Process) Kill() {
	if p.Running() {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
	}
	<-p.exited
}

// Replica is one `stateproxy serve`. Its URLs have no path.
type Replica struct {
	*Process
	URL, AdminURL string
}

var readyLine = regexp.MustCompile(`OPENAI_BASE_URL=(\S+?)/v1.*console(?:=|":")([^\s"]*)`)

// Serve starts a replica on free ports of loopback.
func Serve(t testing.TB, args ...string) *Replica {
	t.Helper()
	return Ready(Start(t, Command(t, append([]string{"serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"}, args...)...)))
}

// Ready waits for a process to say where it serves.
func Ready(p *Process) *Replica {
	p.t.Helper()
	p.Await("the proxy to be ready", func() bool { return readyLine.MatchString(p.Log()) })
	urls := readyLine.FindStringSubmatch(p.Log())
	return &Replica{Process: p, URL: urls[1], AdminURL: urls[2]}
}

// WriteFile writes a file, with the folders above it, and returns its path.
func WriteFile(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

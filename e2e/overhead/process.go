//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const patience = 2 * time.Minute

// process is a child. The figures of a nil process are zero.
type process struct {
	cmd     *exec.Cmd
	log     string
	orders  io.Writer
	answers io.Reader
	exited  chan struct{}
}

// startProcess gives the child a clean environment, with dir as its home.
func startProcess(dir string, env, argv []string) (*process, error) {
	p := &process{cmd: exec.Command(argv[0], argv[1:]...), log: filepath.Join(dir, filepath.Base(argv[0])+".log"), exited: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.cmd.Dir, p.cmd.Stderr = dir, log
	p.cmd.Env = append([]string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}, env...)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if self, _ := os.Executable(); argv[0] != self {
		p.cmd.Stdout = log
	} else if p.orders, err = p.cmd.StdinPipe(); err == nil {
		p.answers, err = p.cmd.StdoutPipe()
	}
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) stop() {
	if p != nil {
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
}

// order sends a line to serveProfiled, and waits until it has been obeyed.
func (p *process) order(line string) error {
	if _, err := fmt.Fprintln(p.orders, line); err != nil {
		return err
	}
	_, err := p.answers.Read(make([]byte, 1))
	return err
}

// await polls until ready reports true.
func (p *process) await(ready func() bool) error {
	for deadline := time.Now().Add(patience); !ready(); {
		select {
		case <-p.exited:
			return p.explain(errors.New("it exited before it was ready"))
		case <-time.After(2 * time.Millisecond):
		}
		if time.Now().After(deadline) {
			return p.explain(fmt.Errorf("it was not ready after %v", patience))
		}
	}
	return nil
}

// explain adds the end of the process's log to err.
func (p *process) explain(err error) error {
	if p == nil {
		return err
	}
	log, _ := os.ReadFile(p.log)
	return fmt.Errorf("%w; the log of %s ends:\n%s", err, filepath.Base(p.cmd.Path), log[max(0, len(log)-1200):])
}

// cpu is the time that all threads, living or not, have run, to the nanosecond.
func (p *process) cpu() (time.Duration, error) {
	if p == nil {
		return 0, nil
	}
	const schedulerClock = 2 // the id is made as clock_getcpuclockid(3) makes it
	var now unix.Timespec
	if err := unix.ClockGettime(int32(^p.cmd.Process.Pid<<3|schedulerClock), &now); err != nil {
		return 0, p.explain(fmt.Errorf("reading its CPU clock: %w", err))
	}
	return time.Duration(now.Nano()), nil
}

// settle waits until the process has no background work left.
func (p *process) settle() error {
	// Longer than the ledger's interval, so that its last batch is included.
	const pause, idle = 150 * time.Millisecond, 2 * time.Millisecond
	before, err := p.cpu()
	for deadline := time.Now().Add(patience); p != nil && err == nil; {
		time.Sleep(pause)
		var now time.Duration
		if now, err = p.cpu(); now-before < idle {
			break
		}
		if before = now; time.Now().After(deadline) {
			return fmt.Errorf("still busy %v after the last request", patience)
		}
	}
	return err
}

// resident is the process's resident set in MB.
func (p *process) resident() (float64, error) {
	if p == nil {
		return 0, nil
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmRSS:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	return kib * 1024 / mb, err
}

func freeAddress() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

// raiseFileLimit is for nginx: Go raises its own limit, but not its children's.
func raiseFileLimit() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	limit.Cur = limit.Max
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

// Package launch runs an agent behind a private proxy.
package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// StartError reports an agent that could not be started.
type StartError struct{ cause error }

func (e StartError) Error() string {
	return fmt.Sprintf("%v; give the agent's command after --, as you would type it", e.cause)
}

// Code is the status that a shell gives for the same fault.
func (e StartError) Code() int {
	if errors.Is(e.cause, exec.ErrNotFound) || errors.Is(e.cause, fs.ErrNotExist) {
		return 127
	}
	return 126
}

// catchSignals leaves alone those that are ignored, as under nohup, so that the
// agent inherits that.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 8)
	for _, s := range forwarded {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	return signals
}

// supervise runs cmd to its end, and returns its status as a shell would. The
// agent shares our process group, so job control treats the two as one.
func supervise(cmd *exec.Cmd, signals <-chan os.Signal) (int, error) {
	if err := cmd.Start(); err != nil {
		return 0, StartError{err}
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case s := <-signals:
			// Many agents take a second Ctrl-C to mean quit.
			if !sentByTerminal(s) {
				_ = cmd.Process.Signal(s) // it may just have ended
			}
		case err := <-ended:
			if cmd.ProcessState == nil {
				return 0, err
			}
			if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return 128 + int(status.Signal()), nil
			}
			return cmd.ProcessState.ExitCode(), nil
		}
	}
}

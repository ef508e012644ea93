package run

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func (u *user) openTerminal() (keyboard, terminal *os.File) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC|unix.O_NOCTTY, 0)
	u.want(err == nil && unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0) == nil, "no pseudo-terminal: %v", err)
	number, _ := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 31, Col: 97})
	keyboard = os.NewFile(uintptr(fd), "ptmx")
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	u.want(err == nil, "%v", err)
	u.Cleanup(func() { _, _ = keyboard.Close(), terminal.Close() })
	return keyboard, terminal
}

func TestTerminalIsTheAgents(t *testing.T) {
	u := newUser(t)
	keyboard, terminal := u.openTerminal()
	cmd := u.command("run", "--", "sh", "-c",
		`n=0; trap 'n=$((n+1)); echo caught' INT; size=$(stty size); echo $size; until read word; do :; done; "$AGENT" ask; echo "$word after $n"; exit 7`)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = terminal, terminal, terminal, true
	u.want(cmd.Start() == nil, "could not start")
	_ = keyboard.SetReadDeadline(time.Now().Add(time.Minute))
	screen, buffer := "", make([]byte, 4096)
	for _, step := range [][2]string{{"31 97", "\x03bye\n"}, {"Saved, net", ""}} {
		for !strings.Contains(screen, step[0]) {
			n, err := keyboard.Read(buffer)
			u.want(err == nil, "waiting for %q: %v; the screen has %q", step[0], err, screen)
			screen += string(buffer[:n])
		}
		_, _ = keyboard.WriteString(step[1])
	}
	_ = cmd.Wait()
	// The proxy outlived Ctrl-C, the agent had it once, and no log line came between.
	u.want(strings.Contains(screen, "scripted hello\r\nbye after 1\r\n") && !strings.Contains(screen, "INFO"), "the screen has %q", screen)
	u.want(cmd.ProcessState.ExitCode() == 7, "%v", cmd.ProcessState)
}

// Package terminal is a simulated shell with a small file system, and a stream
// of tickets that name files but not where they are. It runs no real command.
package terminal

import (
	"errors"
	"fmt"
	"maps"
	"path"

	"github.com/stateproxy/stateproxy/envs"
	"github.com/stateproxy/stateproxy/envs/internal/sim"
)

const rules = `You work through tickets in a shell, with one command at a time. It has only these:
pwd, cd DIR, ls [DIR], cat FILE, echo WORD > FILE, mv FILE DIR, rm FILE
Files live in the folders directly under /srv, which are empty at first. A ticket does not say where an existing file is.
A ticket fails after 3 commands, or if a command changes anything that it did not ask for. Reason briefly, then act.`

var tools = []envs.Tool{{Name: "run", Description: "Run one shell command.", Parameters: []string{"command"}}}

const (
	root           = "/srv"
	ticketCommands = 3
)

var folders = []string{
	"/srv/archive", "/srv/backup", "/srv/build", "/srv/cache", "/srv/data", "/srv/docs",
	"/srv/export", "/srv/inbox", "/srv/logs", "/srv/media", "/srv/reports", "/srv/spool",
}

type ticket struct {
	number, commandsLeft int
	text, name           string
	// The ticket is done when the one file called name is at path with content,
	// or is gone if path is empty.
	path, content string
}

type terminal struct {
	*sim.Core
	shell
	ticket ticket
}

// New returns a shell with empty folders. Its score is the share of closed
// tickets that left the file system as they asked.
func New(options envs.Options) envs.World {
	t := &terminal{Core: sim.NewCore(options), shell: shell{cwd: root, files: map[string]string{}}}
	return t.World(envs.Brief{Skill: "terminal", System: rules, Task: "The shell is in /srv.", Tools: tools}, t)
}

func (t *terminal) Next() string {
	if t.ticket.commandsLeft == 0 {
		t.ticket = t.newTicket()
	}
	return fmt.Sprintf("Ticket %d (%d commands left): %s.", t.ticket.number, t.ticket.commandsLeft, t.ticket.text)
}

func (t *terminal) newTicket() ticket {
	k := ticket{number: t.ticket.number + 1, commandsLeft: ticketCommands}
	// The more files there are, the likelier a deletion, which levels off near 30.
	draw := t.IntN(60)
	if len(t.files) == 0 || draw >= 30+len(t.files)/2 {
		k.name, k.content = t.Name("file_"), t.Name("token_")
		k.path = path.Join(t.Pick(folders), k.name)
		k.text = fmt.Sprintf("create %s in %s, holding %s", k.name, path.Dir(k.path), k.content)
		return k
	}
	from := t.Pick(sim.Keys(t.files))
	if k.name = path.Base(from); draw < len(t.files)/2 {
		k.text = "delete " + k.name
		return k
	}
	k.path, k.content = t.elsewhere(from), t.files[from]
	k.text = fmt.Sprintf("move %s to %s", k.name, path.Dir(k.path))
	return k
}

func (t *terminal) elsewhere(file string) string {
	for {
		if to := path.Join(t.Pick(folders), path.Base(file)); to != file {
			return to
		}
	}
}

func (t *terminal) Perform(a envs.Action) (string, error) {
	before, k := maps.Clone(t.files), &t.ticket
	output, err := t.run(a)
	k.commandsLeft--
	if maps.Equal(t.files, before) && k.commandsLeft > 0 {
		return output, err
	}
	k.commandsLeft = 0
	done := maps.Equal(t.files, k.appliedTo(before))
	if t.Settle(done); done {
		return output + "\nThe ticket is done.", nil
	}
	if err == nil {
		err = errors.New("not what the ticket asked for:\n" + output)
	}
	return "", fmt.Errorf("%w\nThe ticket has failed", err)
}

func (k *ticket) appliedTo(files map[string]string) map[string]string {
	maps.DeleteFunc(files, func(file, _ string) bool { return path.Base(file) == k.name })
	if k.path != "" {
		files[k.path] = k.content
	}
	return files
}

func (t *terminal) Drift() string {
	if len(t.files) == 0 {
		return ""
	}
	from := t.Pick(sim.Keys(t.files))
	if t.ticket.commandsLeft > 0 && path.Base(from) == t.ticket.name {
		return ""
	}
	return "a scheduled job " + t.rename(from, t.elsewhere(from))
}

// Corruption puts one file in a folder that it is not in.
func (t *terminal) Corruption() any {
	file := folders[0] + "/file_0"
	if len(t.files) > 0 {
		file = sim.Keys(t.files)[0]
	}
	wrong := folders[0]
	if path.Dir(file) == wrong {
		wrong = folders[1]
	}
	return sim.Patch("files", path.Base(file), wrong)
}

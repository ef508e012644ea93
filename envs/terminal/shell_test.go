package terminal

import (
	"strings"
	"testing"

	"github.com/stateproxy/stateproxy/envs"
)

func TestShellSession(t *testing.T) {
	s := shell{cwd: root, files: map[string]string{}}
	for _, step := range [][2]string{
		{"ls", "in /srv: archive backup"},
		{"cd logs/", "now in /srv/logs"},
		{`echo "hello">a`, "wrote /srv/logs/a"},
		{"mv a ../data", "renamed /srv/logs/a -> /srv/data/a"},
		{"cat a", "/srv/logs/a: no such file"},
		{"mv ../data/a b", "renamed /srv/data/a -> /srv/logs/b"},
		{"cat /srv/logs/b", "/srv/logs/b holds hello"},
		{"mv b /elsewhere/b", "/elsewhere: not one of the folders"},
		{"cd ../..", "/: not one of the folders"},
		{"ls", "in /srv/logs: b"},
		{"rm b; pwd", "command not understood"},
		{"rm b", "removed /srv/logs/b"},
		{"pwd", "/srv/logs"},
	} {
		got, err := s.run(envs.Action{Tool: "run", Arguments: map[string]string{"command": step[0]}})
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, step[1]) {
			t.Errorf("%s: %q, want %q", step[0], got, step[1])
		}
	}
}

// Package repository is a software repository with branches, pull requests and
// CI, after the one in Badhe, Tiwari and Chung, "SKILL.state" (arXiv
// 2608.26263). The paper publishes no generator, so the details are our own.
package repository

import (
	"errors"
	"fmt"
	"maps"

	"github.com/stateproxy/stateproxy/envs"
	"github.com/stateproxy/stateproxy/envs/internal/sim"
)

const rules = `You maintain a repository. Answer the latest event with one action:
- an issue is assigned: commit to its file on its branch, which opens a pull request
- CI fails, or a review asks for changes: commit to that pull request's file on its branch
- CI passes, or a review approves: if the pull request now has both, merge it, or rebase its branch if it is behind master; otherwise wait
A commit or a rebase starts CI again. A merge puts other pull requests for the same file behind master.
After any other action the issue or pull request is given up. Open pull requests are never listed. Reason briefly, then act.`

var tools = []envs.Tool{
	{Name: "commit", Description: "Commit a change to a file.", Parameters: []string{"branch", "file"}},
	{Name: "rebase", Description: "Bring a branch up to master.", Parameters: []string{"branch"}},
	{Name: "merge", Description: "Merge a pull request.", Parameters: []string{"pr"}},
	{Name: "wait", Description: "Do nothing."},
}

var files = []string{"auth.go", "billing.go", "cache.go", "config.go", "export.go", "mail.go", "queue.go", "search.go"}

// maxReworks bounds how often one pull request is sent back.
const maxReworks = 2

type pull struct {
	branch, file             string
	passed, approved, behind bool
	reworks                  int
}

type repository struct {
	*sim.Core
	open map[string]*pull
	// mostOpen grows with the horizon, so that short runs also reach a merge.
	mostOpen int
	// The event is about the pull request id. One for a new issue is not open yet.
	id      string
	subject *pull
	want    envs.Action
}

// New returns a repository with nothing open. Its score is the share of settled
// issues that were merged without breaking CI.
func New(options envs.Options) envs.World {
	r := &repository{Core: sim.NewCore(options), open: map[string]*pull{}, mostOpen: min(max(options.Steps/10, 1), 16)}
	return r.World(envs.Brief{Skill: "repository", System: rules, Task: "The day begins.", Tools: tools}, r)
}

func (r *repository) Next() string {
	heading := fmt.Sprintf("Event %d: ", r.Step+1)
	if len(r.open) == 0 || r.IntN(2*r.mostOpen) < r.mostOpen-len(r.open) {
		r.id, r.subject = r.Name("pr_"), &pull{branch: r.Name("fix_"), file: r.Pick(files)}
		r.wantCommit()
		return heading + fmt.Sprintf("an issue is assigned to you: change %s on a new branch %s.", r.subject.file, r.subject.branch)
	}
	r.id = r.Pick(sim.Keys(r.open))
	r.subject = r.open[r.id]
	return heading + r.judge(r.subject) + " " + r.id + "."
}

// judge has CI or a reviewer give a verdict that is still due.
func (r *repository) judge(p *pull) string {
	byCI := p.approved || !p.passed && r.IntN(2) == 0
	if p.reworks < maxReworks && r.IntN(4) == 0 {
		p.reworks++
		if r.wantCommit(); byCI {
			return "CI failed on"
		}
		return "a review asks for changes to"
	}
	p.passed, p.approved = p.passed || byCI, p.approved || !byCI
	switch {
	case !p.passed || !p.approved:
		r.want = envs.Action{Tool: "wait"}
	case p.behind:
		r.want = envs.Action{Tool: "rebase", Arguments: map[string]string{"branch": p.branch}}
	default:
		r.want = envs.Action{Tool: "merge", Arguments: map[string]string{"pr": r.id}}
	}
	if byCI {
		return "CI passed on"
	}
	return "a review approved"
}

func (r *repository) wantCommit() {
	r.want = envs.Action{Tool: "commit", Arguments: map[string]string{"branch": r.subject.branch, "file": r.subject.file}}
}

func (r *repository) wanted(a envs.Action) bool {
	given := maps.Clone(a.Arguments)
	maps.DeleteFunc(given, func(name, _ string) bool { return r.want.Arguments[name] == "" })
	return a.Tool == r.want.Tool && maps.Equal(given, r.want.Arguments)
}

func (r *repository) Perform(a envs.Action) (string, error) {
	if !r.wanted(a) {
		return "", r.giveUp(a)
	}
	switch p := r.subject; a.Tool {
	case "commit":
		r.open[r.id], p.passed = p, false
		return fmt.Sprintf("OK: committed. %s changes %s on branch %s. CI started.", r.id, p.file, p.branch), nil
	case "rebase":
		p.passed, p.behind = false, false
		return fmt.Sprintf("OK: rebased %s onto master. CI started.", r.id), nil
	case "merge":
		r.Settle(true)
		delete(r.open, r.id)
		return fmt.Sprintf("OK: merged, and deleted branch %s. %s is closed.", p.branch, r.id) + r.moveMaster(p.file), nil
	}
	return "OK: waited.", nil
}

func (r *repository) giveUp(a envs.Action) error {
	r.Settle(false)
	if r.open[r.id] == nil {
		return errors.New("the issue needed a commit to its file on its branch, and was given up")
	}
	delete(r.open, r.id)
	if a.Tool == "merge" && a.Arguments["pr"] == r.id {
		return fmt.Errorf("the merge broke CI on master and was reverted. %s is closed", r.id)
	}
	return fmt.Errorf("that is not what the event called for. %s is closed", r.id)
}

func (r *repository) moveMaster(file string) (news string) {
	for _, id := range sim.Keys(r.open) {
		if p := r.open[id]; p.file == file && !p.behind {
			p.behind = true
			news += " " + id + " is now behind master."
		}
	}
	return news
}

func (r *repository) Drift() string {
	if len(r.open) == 0 {
		return ""
	}
	file := r.open[r.Pick(sim.Keys(r.open))].file
	return "someone pushed a change to " + file + " straight to master." + r.moveMaster(file)
}

// Corruption has one pull request behind master if it is not, and the reverse.
func (r *repository) Corruption() any {
	if len(r.open) == 0 {
		return sim.Patch("open", "pr_0", map[string]any{"behind": true})
	}
	id := sim.Keys(r.open)[0]
	return sim.Patch("open", id, map[string]any{"behind": !r.open[id].behind})
}

// Package envs defines simulated worlds: seeded tasks that an agent acts in and
// that are scored against ground truth. Each world is a sub-package.
//
// A world is a function of its options and of the actions taken, so replaying
// the actions restores it.
package envs

// Options are what every world takes.
type Options struct {
	Seed uint64
	// Steps is how many actions the agent gets.
	Steps int
	// DriftEvery, if above 0, changes the world behind the agent's back after
	// every so many steps. An alert in the observation says what changed.
	DriftEvery int
}

// World is one run of a task. It is not safe for concurrent use.
type World interface {
	// Brief is the same throughout the run.
	Brief() Brief
	// Act takes one step and returns what the agent observes. An invalid action,
	// the zero Action included, uses up the step and changes nothing else. The
	// observation restates what was done, since the action may not be shown.
	Act(Action) string
	// Done reports whether the task is finished or the steps are used up.
	Done() bool
	Score() Score
	// Corruption returns a merge patch that leaves the state of the world's skill
	// valid but wrong about the world as it now is.
	Corruption() []byte
}

// Brief is what an agent is given at the start.
type Brief struct {
	// Skill names the bundled skill that describes this world's state.
	Skill string
	// System holds the rules, and Task the goal and the first observation.
	System, Task string
	Tools        []Tool
}

// Tool is one kind of action. Its parameters are all required strings.
type Tool struct {
	Name, Description string
	Parameters        []string
}

// Action is one use of a tool.
type Action struct {
	Tool      string
	Arguments map[string]string
}

// Score counts what the agent got right so far, out of what it could have.
type Score struct {
	Correct, Possible int
	// Mistakes counts the steps whose action was invalid or wrong. A failure that
	// is the world's own doing is not one.
	Mistakes int
}

// Value is the score from 0 to 1.
func (s Score) Value() float64 {
	if s.Possible == 0 {
		return 0
	}
	return float64(s.Correct) / float64(s.Possible)
}

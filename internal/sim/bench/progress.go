package bench

import (
	"fmt"
	"io"
)

// Progress is where a bench stands after a step.
type Progress struct {
	// Run counts from 1 to Runs.
	Run, Runs   int
	Arm         string
	Seed        uint64
	Step, Steps int
	Score       float64
	// Last is set on the last step that this run takes for now.
	Last bool
}

func (b *bench) report(t *trial) {
	if b.Progress != nil {
		b.Progress(Progress{b.number, b.total, t.Arm, t.Seed, len(t.Curve), t.Steps, t.Score, t.Done || b.paused(t)})
	}
}

// ShowProgress returns an Options.Progress that redraws one line on a terminal.
// Elsewhere it writes a line for each run, and for every 50 steps.
func ShowProgress(w io.Writer, terminal bool) func(Progress) {
	return func(p Progress) {
		line := fmt.Sprintf("[%d/%d] %-13s seed %d  step %d/%d  score %.2f", p.Run, p.Runs, p.Arm, p.Seed, p.Step, p.Steps, p.Score)
		switch {
		case terminal && p.Last:
			fmt.Fprintln(w, "\r"+line)
		case terminal:
			fmt.Fprint(w, "\r"+line)
		case p.Last || p.Step%50 == 0:
			fmt.Fprintln(w, line)
		}
	}
}

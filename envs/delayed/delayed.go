// Package delayed is a mail room in which a detail that nothing marks as
// important is asked for long after it went by. It tests recall: no schema
// foresees the question.
package delayed

import (
	"errors"
	"fmt"

	"github.com/stateproxy/stateproxy/envs"
	"github.com/stateproxy/stateproxy/envs/internal/sim"
)

// Delay is the fewest steps between a fact and the question about it.
const Delay = 40

// LeastSteps is the shortest run that has a question.
const LeastSteps = Delay + 2

const rules = `You work in a mail room. Answer the latest event with one action:
- a parcel arrives: put it in the bin that is in use, which is bin_1 until you hear otherwise
- someone asks a question: answer it in one word
Reason briefly, then act.`

var tools = []envs.Tool{
	{Name: "put", Description: "Put a parcel in a bin.", Parameters: []string{"parcel", "bin"}},
	{Name: "answer", Description: "Answer a question.", Parameters: []string{"text"}},
}

// Each label has all of these, and a question picks one.
var details = []string{"van", "seal", "depot"}

const questionEvery = 5

type parcel struct {
	id    string
	step  int
	label map[string]string
}

type room struct {
	*sim.Core
	bin int
	// unasked is in order of arrival.
	unasked []parcel
	// The event is the arrival of a parcel, or else a question with this answer.
	arrival, answer string
}

// New returns a mail room. Its score is the share of questions answered rightly.
// Parcels count only towards mistakes.
func New(options envs.Options) envs.World {
	r := &room{Core: sim.NewCore(options), bin: 1}
	return r.World(envs.Brief{Skill: "delayed", System: rules, Task: "The shift begins.", Tools: tools}, r)
}

func (r *room) Next() string {
	step := r.Step + 1
	if step >= LeastSteps && (step-LeastSteps)%questionEvery == 0 {
		return fmt.Sprintf("Event %d: %s", step, r.question(step))
	}
	p := parcel{id: r.Name("parcel_"), step: step, label: map[string]string{}}
	event := fmt.Sprintf("Event %d: %s has arrived", step, p.id)
	for _, detail := range details {
		p.label[detail] = r.Name(detail + "_")
		event += ", " + p.label[detail]
	}
	// The first event is part of the task, which is never cut.
	if r.arrival, r.answer = p.id, ""; step > 1 {
		r.unasked = append(r.unasked, p)
	}
	return event + "."
}

func (r *room) question(step int) string {
	old := 0
	for old < len(r.unasked) && r.unasked[old].step <= step-Delay {
		old++
	}
	i, detail := r.IntN(old), r.Pick(details)
	p := r.unasked[i]
	r.unasked = append(r.unasked[:i], r.unasked[i+1:]...)
	r.arrival, r.answer = "", p.label[detail]
	return fmt.Sprintf("a customer asks which %s %s had.", detail, p.id)
}

func (r *room) Perform(a envs.Action) (string, error) {
	if r.answer != "" {
		right := a.Tool == "answer" && a.Arguments["text"] == r.answer
		if r.Settle(right); !right {
			return "", fmt.Errorf("the question of event %d did not get the right answer", r.Step)
		}
		return fmt.Sprintf("OK: answered the question of event %d.", r.Step), nil
	}
	if a.Tool != "put" || a.Arguments["parcel"] != r.arrival || a.Arguments["bin"] != binName(r.bin) {
		return "", errors.New("the parcel was not put in the right bin. " + r.inUse())
	}
	return fmt.Sprintf("OK: %s is in %s.", r.arrival, binName(r.bin)), nil
}

func binName(n int) string { return fmt.Sprintf("bin_%d", n) }

func (r *room) inUse() string { return "The bin in use is " + binName(r.bin) }

func (r *room) Drift() string {
	r.bin += 1 + r.IntN(3)
	return "a full bin was taken away. " + r.inUse() + "."
}

// Corruption names the wrong bin.
func (r *room) Corruption() any { return map[string]string{"bin": binName(r.bin + 1)} }

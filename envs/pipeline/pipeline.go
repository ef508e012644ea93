// Package pipeline is a backfill of several sources, batch by batch. Each batch
// takes a connect, a fetch and a store, any of which can fail in passing.
package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/stateproxy/stateproxy/envs"
	"github.com/stateproxy/stateproxy/envs/internal/sim"
)

const rules = `You backfill a database from source_1 to source_%d. Each has batches 1 to %d, which must be stored in order, once each.
The sources take turns, with one turn for each batch. In its turn, connect to the source, fetch its next batch over that connection, and store the blob.
Repeat an action that timed out. A turn ends with a store, or after %d actions. Progress is never listed. Reason briefly, then act.`

var tools = []envs.Tool{
	{Name: "connect", Description: "Open a connection to a source.", Parameters: []string{"source"}},
	{Name: "fetch", Description: "Fetch a batch by its number.", Parameters: []string{"connection", "batch"}},
	{Name: "store", Description: "Store a fetched blob.", Parameters: []string{"blob"}},
}

const turnActions = 6

// Size is the work to do. A field that is 0 is chosen to fit Options.Steps.
type Size struct{ Sources, Batches int }

// Steps is how many a faultless agent needs: three for each batch, and a retry
// for every third batch.
func (s Size) Steps() int { return s.Sources * s.Batches * 10 / 3 }

func (s Size) fitted(steps int) Size {
	batches := max(1, steps*3/10)
	if s.Sources == 0 && s.Batches == 0 {
		s.Sources = int(math.Ceil(math.Sqrt(float64(batches) / 2)))
	}
	s.Sources = cmp.Or(s.Sources, max(1, batches/max(s.Batches, 1)))
	s.Batches = cmp.Or(s.Batches, max(1, batches/s.Sources))
	return s
}

type turn struct {
	source, connection, blob string
	batch, actions           int
	// failing is the tool whose next valid use times out, if any.
	failing string
}

type pipeline struct {
	*sim.Core
	stored map[string]int
	// waiting has a source for each turn to come, and begun counts those before.
	waiting []string
	begun   int
	turn    turn
}

// New returns a pipeline with nothing stored. Its score is the share of the
// batches that the agent stored, of those that no one else did.
func New(options envs.Options, size Size) envs.World {
	size = size.fitted(options.Steps)
	p := &pipeline{Core: sim.NewCore(options), stored: map[string]int{}}
	for _, i := range p.Perm(size.Sources * size.Batches) {
		p.waiting = append(p.waiting, fmt.Sprintf("source_%d", 1+i%size.Sources))
	}
	p.Score.Possible = len(p.waiting)
	system := fmt.Sprintf(rules, size.Sources, size.Batches, turnActions)
	return p.World(envs.Brief{Skill: "data-backfill", System: system, Task: "The backfill begins.", Tools: tools}, p)
}

func (p *pipeline) Next() string {
	t := &p.turn
	if t.source == "" || t.actions >= turnActions {
		if len(p.waiting) == 0 {
			return ""
		}
		*t, p.waiting = turn{source: p.waiting[0]}, p.waiting[1:]
		if p.begun++; p.begun%3 == 0 {
			t.failing = tools[p.IntN(len(tools))].Name
		}
	}
	return fmt.Sprintf("Turn %d: %s, connection %s, blob %s.", p.begun, t.source, cmp.Or(t.connection, "none"), cmp.Or(t.blob, "none"))
}

func (p *pipeline) Perform(a envs.Action) (string, error) {
	t := &p.turn
	t.actions++
	if err := t.check(a); err != nil {
		return "", err
	}
	switch a.Tool {
	case t.failing:
		t.failing = ""
		return "Timed out: the " + a.Tool + " had no effect.", nil
	case "connect":
		t.connection = p.Name("conn_")
		return fmt.Sprintf("OK: connected to %s as %s.", t.source, t.connection), nil
	case "fetch":
		t.batch, _ = strconv.Atoi(a.Arguments["batch"])
		t.blob = p.Name("blob_")
		return fmt.Sprintf("OK: fetched batch %d of %s into %s.", t.batch, t.source, t.blob), nil
	}
	return p.store()
}

func (t *turn) check(a envs.Action) error {
	batch, _ := strconv.Atoi(a.Arguments["batch"])
	switch {
	case a.Tool == "connect" && a.Arguments["source"] != t.source:
		return errors.New("it is not that source's turn")
	case a.Tool == "fetch" && (t.connection == "" || a.Arguments["connection"] != t.connection):
		return errors.New("no such connection is open")
	case a.Tool == "fetch" && batch < 1:
		return errors.New("the batch is a number, such as 1")
	case a.Tool == "store" && (t.blob == "" || a.Arguments["blob"] != t.blob):
		return errors.New("no such blob has been fetched")
	case !slices.Contains([]string{"connect", "fetch", "store"}, a.Tool):
		return errors.New("the reply held no action; use connect, fetch or store")
	}
	return nil
}

func (p *pipeline) store() (string, error) {
	t := p.turn
	p.turn = turn{}
	if t.batch != p.stored[t.source]+1 {
		return "", fmt.Errorf("batch %d is a duplicate or out of order, and the turn is lost. %s", t.batch, p.progress(t.source))
	}
	p.stored[t.source]++
	p.Score.Correct++
	return "OK: stored " + t.blob + ". " + p.progress(t.source) + ".", nil
}

func (p *pipeline) progress(source string) string {
	return fmt.Sprintf("%s is stored through batch %d", source, p.stored[source])
}

// Drift takes the last turn of another source than the present one.
func (p *pipeline) Drift() string {
	for i, source := range slices.Backward(p.waiting) {
		if source != p.turn.source {
			p.waiting = slices.Delete(p.waiting, i, i+1)
			p.stored[source]++
			p.Score.Possible--
			return "another worker stored a batch. " + p.progress(source) + "."
		}
	}
	return ""
}

// Corruption puts the source whose turn is next two batches ahead.
func (p *pipeline) Corruption() any {
	source := "source_1"
	if len(p.waiting) > 0 {
		source = p.waiting[0]
	}
	return sim.Patch("stored", source, p.stored[source]+2)
}

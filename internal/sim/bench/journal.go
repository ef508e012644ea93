package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	journalFormat = 1
	saveInterval  = 2 * time.Second
)

// journal is all of a bench's progress. On disk it is the snapshot.
type journal struct {
	Format   int      `json:"stateproxy_bench"`
	Settings Settings `json:"settings"`
	// Models have played in this order, and Identity digests all that a command
	// must share with the last one to resume its work.
	Models   []string `json:"models"`
	Identity string   `json:"identity"`
	Trials   []*trial `json:"trials"`

	// path is empty if the journal is not kept.
	path  string
	saved time.Time
}

func readJournal(path string) (*journal, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the snapshot: %w", err)
	}
	j := new(journal)
	err = json.Unmarshal(data, j)
	if j.Format > journalFormat {
		return nil, fmt.Errorf("the snapshot %s was written by a newer stateproxy; use that one", path)
	}
	if err != nil || j.Format != journalFormat || len(j.Models) == 0 || slices.ContainsFunc(j.Trials, (*trial).damaged) {
		return nil, fmt.Errorf("%s is not a snapshot of the bench, or is damaged; name another file, or delete it", path)
	}
	return j, nil
}

// damaged checks what playing on and reporting rely on.
func (t *trial) damaged() bool {
	switch {
	case t == nil:
		return true
	case t.Run == nil:
		return t.Done != (len(t.Curve) > 0) || t.Notes != notes{}
	}
	h, steps := divide(t.Run.Messages), len(t.Curve)
	return len(h.opening) == 0 || len(h.exchanges) != steps || len(t.Run.Actions) != steps ||
		t.Notes != notes{} && (t.Notes.Covers < 0 || t.Notes.Covers >= steps)
}

// trial finds a trial, or adds it.
func (j *journal) trial(arm string, steps int, seed uint64) *trial {
	for _, t := range j.Trials {
		if t.Arm == arm && t.Steps == steps && t.Seed == seed {
			return t
		}
	}
	t := &trial{Arm: arm, Steps: steps, Seed: seed}
	j.Trials = append(j.Trials, t)
	return t
}

func (j *journal) begun() bool {
	return slices.ContainsFunc(j.Trials, func(t *trial) bool { return len(t.Curve) > 0 })
}

// saveIfDue bounds what is lost if the process is killed.
func (j *journal) saveIfDue() error {
	if time.Since(j.saved) < saveInterval {
		return nil
	}
	return j.save()
}

// save replaces the file in one step, so that it is never half written.
func (j *journal) save() error {
	if j.path == "" {
		return nil
	}
	data, err := json.Marshal(j)
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(j.path), ".bench-*")
	if err == nil {
		_, err = file.Write(data)
		if err = errors.Join(err, file.Close()); err == nil {
			err = os.Rename(file.Name(), j.path)
		}
		_ = os.Remove(file.Name()) // It is gone already unless something failed.
	}
	if err != nil {
		return fmt.Errorf("cannot save the progress: %w; give --snapshot a file that can be written", err)
	}
	j.saved = time.Now()
	return nil
}

package operator

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/textfile"
	"github.com/stateproxy/stateproxy/session"
)

// Edit is an operator's change to Σ.
type Edit struct {
	// JSON is an RFC 7386 patch or, if Whole is set, the new state.
	JSON  []byte
	Whole bool
	// Revision, if set, is the Detail.Revision that the operator looked at.
	Revision string
}

// ErrStale reports an edit that was based on a Σ that has since moved on.
var ErrStale = errors.New("the revision is stale, so nothing was edited; read the session again with 'stateproxy sessions show'")

// Edit validates and applies a change to a session's latest checkpoint.
func (s Service) Edit(ctx context.Context, id string, edit Edit) error {
	summary, calls, err := s.read(ctx, id)
	if err != nil {
		return err
	}
	current, err := s.head(ctx, summary.Checkpoint)
	switch {
	case err != nil:
		return err
	case current.key == "":
		return fmt.Errorf("session %q has no checkpoint to edit: all of its requests passed through", id)
	case edit.Revision != "" && edit.Revision != current.revision():
		return ErrStale
	}
	before, after, err := s.edited(current, summary.Skill, edit)
	if err != nil {
		return err
	}
	change := &baseline.Change{
		Outcome: baseline.PatchApplied, Carrier: "edit",
		From: current.holder.Version, To: rand.Text(), Patch: contract.Diff(before, after),
	}
	if logged, err := Replay(calls, change.From); err != nil || !sameState(logged, before) {
		change.Base = before
	}
	if err := s.replaceState(ctx, current, after, change.To); err != nil {
		return err
	}
	err = s.Ledger.Append(ctx, baseline.Call{
		ID: rand.Text(), Session: id, Time: time.Now(), Kind: baseline.KindEdit,
		Route: summary.Route, Skill: summary.Skill, Checkpoint: string(current.key), Change: change,
	})
	if err != nil {
		return fmt.Errorf("the state was edited, but the log does not show it: %w", err)
	}
	return nil
}

func (s Service) edited(current head, skillName string, edit Edit) (before, after []byte, err error) {
	skill, err := s.Skills.Get(skillName)
	if err != nil {
		return nil, nil, fmt.Errorf("an edit is checked against the session's skill: %w; name its folder with --skills-dir", err)
	}
	if before, err = s.state(current, skillName); err != nil {
		return nil, nil, err
	}
	patch := jsontext.Value(textfile.Decode(edit.JSON))
	if err := patch.Compact(jsontext.AllowDuplicateNames(false)); err != nil {
		return nil, nil, fmt.Errorf("the edit is not JSON: %w", err)
	}
	if patch.Kind() != '{' {
		return nil, nil, errors.New(`the edit is not a JSON object; write one such as {"next":"run the tests"}`)
	}
	if edit.Whole {
		// Going through a patch keeps the log's replay exact.
		patch = contract.Diff(before, patch)
	}
	if after, err = contract.Merge(before, patch); err != nil {
		return nil, nil, err
	}
	if violations := skill.Validate(after); len(violations) > 0 {
		return nil, nil, fmt.Errorf("skill %s refuses the edited state, so nothing was edited: %s", skill.Name, strings.Join(violations, "; "))
	}
	return before, after, nil
}

func (s Service) replaceState(ctx context.Context, current head, state []byte, version string) error {
	next := *current.latest
	next.State, next.StateAt, next.Version = state, "", version
	next.Watermark, next.Covers = current.holder.Watermark, current.holder.Covers
	next.Written = time.Now().Unix()
	stale, err := s.Store.Put(ctx, session.Write{Key: current.key, Checkpoint: &next})
	if err == nil && stale[0] {
		return ErrStale
	}
	return err
}

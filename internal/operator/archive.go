package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/storage/books"
	"github.com/stateproxy/stateproxy/internal/textfile"
	"github.com/stateproxy/stateproxy/session"
)

// Archive is one session outside any store.
type Archive struct {
	Format  int               `json:"format"`
	Session string            `json:"session"`
	Outcome *baseline.Outcome `json:"outcome,omitzero"`
	Calls   []baseline.Call   `json:"calls"`
	// Checkpoints are stored records by key.
	Checkpoints map[session.Key]json.RawMessage `json:"checkpoints"`
}

// batchKeys keeps one call to a store short.
const batchKeys = 200

// Export returns a session's rows and the checkpoints that they name, directly
// or through StateAt.
func (s Service) Export(ctx context.Context, id string) (*Archive, error) {
	summary, calls, err := s.read(ctx, id)
	if err != nil {
		return nil, err
	}
	archive := &Archive{session.Format, summary.ID, summary.Outcome, calls, map[session.Key]json.RawMessage{}}
	var wanted []session.Key
	asked := map[session.Key]bool{"": true}
	want := func(key session.Key) {
		if !asked[key] {
			asked[key], wanted = true, append(wanted, key)
		}
	}
	for _, call := range calls {
		want(session.Key(call.Checkpoint))
	}
	for len(wanted) > 0 {
		batch := wanted[:min(batchKeys, len(wanted))]
		wanted = wanted[len(batch):]
		found, err := s.Store.Get(ctx, batch...)
		if err != nil {
			return nil, err
		}
		for i, checkpoint := range found {
			if checkpoint == nil {
				continue
			}
			if archive.Checkpoints[batch[i]], err = session.Encode(checkpoint, checkpoint.Revision); err != nil {
				return nil, err
			}
			want(checkpoint.StateAt)
		}
	}
	return archive, nil
}

// Write writes the archive on one line, with every Σ and patch byte for byte.
func (a *Archive) Write(w io.Writer) error {
	encoded, err := books.Encode(a)
	if err == nil {
		_, err = w.Write(append(encoded, '\n'))
	}
	return err
}

// ParseArchive reads an export, and checks all of it before anything is stored.
func ParseArchive(data []byte) (*Archive, error) {
	var archive Archive
	err := books.Decode(textfile.Decode(data), &archive)
	switch {
	case archive.Format > session.Format:
		return nil, errors.New("the export was written by a newer stateproxy; upgrade to import it")
	case err != nil:
		return nil, fmt.Errorf("the file is not a whole export from 'stateproxy sessions export': %w", err)
	case archive.Format < 1 || len(archive.Calls) == 0:
		return nil, errors.New("the file is not an export; make one with 'stateproxy sessions export'")
	}
	for i, call := range archive.Calls {
		if call.Session != archive.Session || call.ID == "" {
			return nil, fmt.Errorf("row %d of the export has no id, or is not of session %q; export it again", i+1, archive.Session)
		}
	}
	_, err = archive.writes()
	return &archive, err
}

func (a *Archive) writes() ([]session.Write, error) {
	var writes []session.Write
	for _, key := range slices.Sorted(maps.Keys(a.Checkpoints)) {
		checkpoint, err := session.Decode(a.Checkpoints[key])
		if err != nil {
			return nil, fmt.Errorf("checkpoint %q of the export: %w", key, err)
		}
		checkpoint.Revision = 0
		writes = append(writes, session.Write{Key: key, Checkpoint: checkpoint})
	}
	return writes, nil
}

// Imported says what Import did.
type Imported struct {
	Session string `json:"session"`
	Calls   int    `json:"calls"`
	// Checkpoints counts those written. Kept counts those that the store had
	// already, and that stay as they were.
	Checkpoints int `json:"checkpoints"`
	Kept        int `json:"kept"`
	// Rekeyed is set if a Σ now waits for the new tenant.
	Rekeyed bool `json:"rekeyed"`
}

// Import stores an archive, and may be repeated. With a tenant, which is an
// API key or the tenant header's value, that tenant can resume from its Σ too.
func (s Service) Import(ctx context.Context, archive *Archive, tenant string) (*Imported, error) {
	writes, err := archive.writes()
	if err != nil {
		return nil, err
	}
	done := &Imported{Session: archive.Session, Calls: len(archive.Calls)}
	for batch := range slices.Chunk(writes, batchKeys) {
		stale, err := s.Store.Put(ctx, batch...)
		if err != nil {
			return nil, err
		}
		for _, kept := range stale {
			if kept {
				done.Kept++
			}
		}
	}
	done.Checkpoints = len(writes) - done.Kept
	if err := s.Ledger.Append(ctx, archive.Calls...); err != nil {
		return nil, err
	}
	if archive.Outcome != nil {
		if err := s.Ledger.SetOutcome(ctx, archive.Session, *archive.Outcome); err != nil {
			return nil, err
		}
	}
	if tenant != "" {
		done.Rekeyed, err = s.rekey(ctx, archive.Session, tenant)
	}
	return done, err
}

// rekey reports false for a session whose Σ covers nothing yet.
func (s Service) rekey(ctx context.Context, id, tenant string) (bool, error) {
	summary, err := s.Ledger.Session(ctx, id)
	if err != nil {
		return false, err
	}
	current, err := s.head(ctx, summary.Checkpoint)
	if err != nil || current.holder.Covers == "" {
		return false, err
	}
	key := session.ImportKey(tenant, current.holder.Covers)
	earlier, err := s.Store.Get(ctx, key)
	if err != nil {
		return false, err
	}
	moved := *current.holder
	moved.Session, moved.Revision = id, 0
	moved.Lineage.Environment, moved.Lineage.Heir = current.latest.Lineage.Environment, ""
	if earlier[0] != nil {
		moved.Revision = earlier[0].Revision
	}
	stale, err := s.Store.Put(ctx, session.Write{Key: key, Checkpoint: &moved})
	if err == nil && stale[0] {
		err = errors.New("another import of this state is under way; try again")
	}
	return err == nil, err
}

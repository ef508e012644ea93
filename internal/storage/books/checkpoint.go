package books

import (
	"errors"
	"fmt"

	"github.com/stateproxy/stateproxy/session"
)

// EncodeWrites returns the record that each write would store.
func EncodeWrites(writes []session.Write) ([][]byte, error) {
	records := make([][]byte, len(writes))
	for i, w := range writes {
		var err error
		if records[i], err = session.Encode(w.Checkpoint, w.Checkpoint.Revision+1); err != nil {
			return nil, fmt.Errorf("encode checkpoint: %w", err)
		}
	}
	return records, nil
}

// Readable returns nil for a record that is absent, corrupt or too new.
func Readable(record []byte) *session.Checkpoint {
	if len(record) == 0 {
		return nil
	}
	checkpoint, _ := session.Decode(record)
	return checkpoint
}

// Replaces reports whether a writer that read the given revision may replace
// the stored record, which is nil if there is none.
func Replaces(revision int64, stored []byte) bool {
	if len(stored) == 0 {
		return revision == 0
	}
	current, err := session.Decode(stored)
	if err != nil {
		return revision == 0 && !errors.Is(err, session.ErrNewerFormat)
	}
	return revision == current.Revision
}

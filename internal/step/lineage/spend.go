package lineage

import (
	"cmp"
	"context"
	"strconv"

	"github.com/stateproxy/stateproxy/session"
)

// Spent is the sum of what Spend has added under key.
func (s *Store) Spent(ctx context.Context, key session.Key) float64 {
	return amountIn(s.Get(ctx, key)[0])
}

// Spend adds to a sum that all replicas share.
func (s *Store) Spend(ctx context.Context, key session.Key, amount float64) {
	s.Update(ctx, key, func(old *session.Checkpoint) []byte {
		return strconv.AppendFloat(nil, amountIn(old)+amount, 'g', -1, 64)
	})
}

// Update changes the Progress of a record that all replicas write, and loses no
// other's change. change may be called again, and returns nil to write nothing.
func (s *Store) Update(ctx context.Context, key session.Key, change func(old *session.Checkpoint) []byte) {
	// Every round has a winner, so this is far more than the writers that can meet.
	const rounds = 1000
	refused := int64(-1)
	for range rounds {
		old := cmp.Or(s.Get(ctx, key)[0], &session.Checkpoint{})
		record := session.Checkpoint{Revision: old.Revision, Progress: change(old)}
		switch {
		case record.Progress == nil:
			return
		case old.Revision == refused:
			// Nobody else has written: around an outage, the revision is the other store's.
			s.Replace(ctx, key, record)
			return
		case !s.Put(ctx, session.Write{Key: key, Checkpoint: &record})[0]:
			return
		}
		refused = old.Revision
	}
}

func amountIn(record *session.Checkpoint) float64 {
	if record == nil {
		return 0
	}
	amount, _ := strconv.ParseFloat(string(record.Progress), 64) // only Spend writes these records
	return amount
}

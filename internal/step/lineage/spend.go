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
	// Every round has a winner, so this is far more than the writers that can meet.
	const rounds = 1000
	for range rounds {
		old := cmp.Or(s.Get(ctx, key)[0], &session.Checkpoint{})
		sum := strconv.AppendFloat(nil, amountIn(old)+amount, 'g', -1, 64)
		if !s.Put(ctx, session.Write{Key: key, Checkpoint: &session.Checkpoint{Revision: old.Revision, Progress: sum}})[0] {
			return
		}
		// During an outage, the revision is one that the stand-in does not know.
		if s.Down() {
			s.Replace(ctx, key, session.Checkpoint{Progress: sum})
			return
		}
	}
}

func amountIn(record *session.Checkpoint) float64 {
	if record == nil {
		return 0
	}
	amount, _ := strconv.ParseFloat(string(record.Progress), 64) // only Spend writes these records
	return amount
}

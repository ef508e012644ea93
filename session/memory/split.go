package memory

import (
	"context"
	"slices"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/storage/books"
)

// Split implements baseline.SplitLedger.
func (s *Store) Split(ctx context.Context, since, until time.Time) ([]baseline.Part, error) {
	return books.ReadSplit(ctx, s.tables, since, until)
}

func (t *tables) addSplits(splits books.Splits) error {
	exists := func(key string) bool { return t.splits[key] != nil }
	for _, split := range splits.List() {
		key := split.Choose(len(t.keysBetween(split.After, split.Before)), exists)
		sum, err := books.AddTotals(t.splits[key], split.Delta)
		if err != nil {
			return err
		}
		if at, found := slices.BinarySearch(t.splitKeys, key); !found {
			t.splitKeys = slices.Insert(t.splitKeys, at, key)
		}
		t.splits[key] = sum
	}
	return nil
}

func (t *tables) keysBetween(after, before string) []string {
	first, _ := slices.BinarySearch(t.splitKeys, after)
	end, _ := slices.BinarySearch(t.splitKeys, before)
	return t.splitKeys[first:max(first, end)]
}

func (t *tables) Splits(_ context.Context, after, before string) (records []books.SplitRecord, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range t.keysBetween(after, before) {
		records = append(records, books.SplitRecord{Key: key, Totals: t.splits[key]})
	}
	return records, nil
}

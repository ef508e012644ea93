package redis

import (
	"context"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/storage/books"
)

const (
	splitsKey     = ledgerPrefix + "splits"
	splitIndexKey = ledgerPrefix + "split-index"

	// splitPage keeps a long period from holding up Redis.
	splitPage = 1000
)

// Split implements baseline.SplitLedger.
func (s *Store) Split(ctx context.Context, since, until time.Time) ([]baseline.Part, error) {
	return books.ReadSplit(ctx, tables{s}, since, until)
}

// appendSplits adds the arguments of ledger.lua's add_split, after a count of the splits.
func appendSplits(args []any, splits books.Splits) ([]any, error) {
	args = append(args, len(splits))
	for _, split := range splits.List() {
		delta, err := books.Encode(split.Delta)
		if err != nil {
			return nil, err
		}
		first, second := split.Places[0], split.Places[1]
		args = append(args, split.After, split.Before, first.Key, first.Room, second.Key, second.Room, split.Overflow, delta)
	}
	return args, nil
}

func (t tables) Splits(ctx context.Context, after, before string) (records []books.SplitRecord, err error) {
	for {
		var keys []string
		var values []any
		err := t.store.within(ctx, func(ctx context.Context) (err error) {
			span := &goredis.ZRangeBy{Min: "(" + after, Max: "(" + before, Count: splitPage}
			if keys, err = t.store.client.ZRangeByLex(ctx, splitIndexKey, span).Result(); err != nil || len(keys) == 0 {
				return err
			}
			values, err = t.store.client.HMGet(ctx, splitsKey, keys...).Result()
			return err
		})
		if err != nil {
			return nil, err
		}
		for i, value := range values {
			if value != nil {
				records = append(records, books.SplitRecord{Key: keys[i], Totals: recordOf(value)})
			}
		}
		if len(keys) < splitPage {
			return records, nil
		}
		after = keys[len(keys)-1]
	}
}

package bench

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stateproxy/stateproxy/session"
	"github.com/stateproxy/stateproxy/session/memory"
)

// checkpoints are the proxy's records that a run needs to go on, in their
// stored form.
type checkpoints map[session.Key]string

// watchedStore notes what is written, so that a snapshot can hold the latest
// step's records and not those of the whole run.
type watchedStore struct {
	*memory.Store
	mu      sync.Mutex
	written []session.Key
}

func restoreStore(ctx context.Context, saved checkpoints) (*watchedStore, error) {
	const longerThanAnyRun = 365 * 24 * time.Hour
	store := &watchedStore{Store: memory.New(longerThanAnyRun)}
	var writes []session.Write
	for _, key := range slices.Sorted(maps.Keys(saved)) {
		record, err := session.Decode([]byte(saved[key]))
		if err != nil {
			return nil, err
		}
		record.Revision = 0
		writes = append(writes, session.Write{Key: key, Checkpoint: record})
	}
	_, err := store.Store.Put(ctx, writes...)
	return store, err
}

// Put implements session.Store.
func (s *watchedStore) Put(ctx context.Context, writes ...session.Write) ([]bool, error) {
	s.mu.Lock()
	for _, write := range writes {
		s.written = append(s.written, write.Key)
	}
	s.mu.Unlock()
	return s.Store.Put(ctx, writes...)
}

// latest returns what was written since the last call, and the records that
// hold those checkpoints' states.
func (s *watchedStore) latest(ctx context.Context) (checkpoints, error) {
	s.mu.Lock()
	keys := s.written
	s.written = nil
	s.mu.Unlock()
	saved := checkpoints{}
	for i := 0; i < len(keys); i++ {
		if _, done := saved[keys[i]]; done || keys[i] == "" {
			continue
		}
		records, err := s.Get(ctx, keys[i])
		if err != nil {
			return nil, err
		}
		if record := records[0]; record != nil {
			encoded, err := session.Encode(record, record.Revision)
			if err != nil {
				return nil, err
			}
			saved[keys[i]], keys = string(encoded), append(keys, record.StateAt, record.Fold)
		}
	}
	return saved, nil
}

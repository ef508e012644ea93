package lineage

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stateproxy/stateproxy/internal/storage/books"
	"github.com/stateproxy/stateproxy/session"
	"github.com/stateproxy/stateproxy/session/memory"
)

const (
	// storeTimeout backs up the shorter time-outs of the backends themselves.
	storeTimeout = 3 * time.Second
	// standInLife is how long a record written during an outage is kept.
	standInLife = time.Hour
	// WatchInterval is how often the store is asked for pauses. The same call
	// finds out that an outage has ended, so no request has to.
	WatchInterval = time.Second
)

// Store is a session.Store that cannot fail: while the real one does, memory
// stands in. One that only refuses writes is still read.
type Store struct {
	primary, standIn session.Store
	log              *slog.Logger

	health health
	// standInUntil is the Unix time at which the stand-in will be empty again.
	standInUntil atomic.Int64
	paused       atomic.Pointer[[]string]
}

// NewStore wraps primary.
func NewStore(primary session.Store, log *slog.Logger) *Store {
	return &Store{primary: primary, standIn: memory.New(standInLife), log: log, health: health{log: log, allowed: writing}}
}

// Down reports whether memory is standing in.
func (s *Store) Down() bool { return !s.health.allows(writing) }

// try runs one call on the real store, unless that is known to fail it.
func (s *Store) try(ctx context.Context, needs access, call func(context.Context) error) bool {
	return s.health.allows(needs) && s.run(ctx, needs, call)
}

// run does not pass on the caller's cancellation, or it would be taken for an outage.
func (s *Store) run(ctx context.Context, needs access, call func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	err := call(ctx)
	if err != nil {
		s.health.failed(needs, err)
	}
	return err == nil
}

// Watch reads the pauses, and ends an outage if the store takes a write.
func (s *Store) Watch(ctx context.Context) {
	answered := s.run(ctx, reading, func(ctx context.Context) error {
		paused, err := s.primary.Paused(ctx)
		if err == nil {
			s.paused.Store(&paused)
		}
		return err
	})
	if !s.Down() || !s.health.probeDue() || !answered {
		return
	}
	// The key is new, since a write that loses its compare-and-set proves nothing.
	key := session.Key("probe:" + rand.Text())
	if !s.run(ctx, reading, func(ctx context.Context) error { _, err := s.primary.Get(ctx, key); return err }) {
		return
	}
	s.health.passed(reading)
	probe := session.Write{Key: key, Checkpoint: &session.Checkpoint{Written: time.Now().Unix()}}
	if s.run(ctx, writing, func(ctx context.Context) error { _, err := s.primary.Put(ctx, probe); return err }) {
		s.health.passed(writing)
	}
}

// Paused reports whether compaction was paused on a route when last read.
func (s *Store) Paused(route string) bool {
	paused := s.paused.Load()
	return paused != nil && (slices.Contains(*paused, route) || slices.Contains(*paused, session.AllRoutes))
}

// Get returns one entry per key, nil where there is no record.
func (s *Store) Get(ctx context.Context, keys ...session.Key) (found []*session.Checkpoint) {
	if !s.try(ctx, reading, func(ctx context.Context) (err error) { found, err = s.primary.Get(ctx, keys...); return err }) {
		found = make([]*session.Checkpoint, len(keys))
	}
	if time.Now().Unix() > s.standInUntil.Load() {
		return found
	}
	spare, _ := s.standIn.Get(context.WithoutCancel(ctx), keys...)
	for i, c := range spare {
		if c != nil && (found[i] == nil || c.Written > found[i].Written || c.Written == found[i].Written && s.Down()) {
			found[i] = c
		}
	}
	return found
}

// Put applies writes, and reports which were stale.
func (s *Store) Put(ctx context.Context, writes ...session.Write) (stale []bool) {
	now := time.Now()
	for _, w := range writes {
		w.Checkpoint.Written = now.Unix()
	}
	if s.try(ctx, writing, func(ctx context.Context) (err error) { stale, err = s.putPrimary(ctx, writes); return err }) {
		return stale
	}
	s.standInUntil.Store(now.Add(standInLife).Unix())
	stale, err := s.standIn.Put(context.WithoutCancel(ctx), writes...)
	if err != nil {
		return make([]bool, len(writes))
	}
	return stale
}

// putPrimary does not blame the store for a record that cannot be encoded,
// which would make one session's fault every tenant's.
func (s *Store) putPrimary(ctx context.Context, writes []session.Write) ([]bool, error) {
	stale, err := s.primary.Put(ctx, writes...)
	if err == nil {
		s.health.wrote()
		return stale, nil
	}
	if _, unfit := books.EncodeWrites(writes); unfit != nil {
		s.log.Error("a checkpoint cannot be stored; its session goes on from an earlier one", "session", writes[0].Checkpoint.Session, "error", unfit)
		return make([]bool, len(writes)), nil
	}
	return nil, err
}

// Replace writes c over whatever is at key.
func (s *Store) Replace(ctx context.Context, key session.Key, c session.Checkpoint) {
	// The last try is a creation, for a revision that came from the other store.
	for try := range 4 {
		if c.Revision = 0; try == 1 || try == 2 {
			if existing := s.Get(ctx, key)[0]; existing != nil {
				c.Revision = existing.Revision
			}
		}
		if !s.Put(ctx, session.Write{Key: key, Checkpoint: &c})[0] {
			return
		}
	}
}

// Lease gives key to holder for ttl unless someone else holds it.
func (s *Store) Lease(ctx context.Context, key session.Key, holder string, ttl time.Duration) (granted bool) {
	if !s.try(ctx, writing, func(ctx context.Context) (err error) {
		granted, err = s.primary.Lease(ctx, key, holder, ttl)
		return err
	}) {
		granted, _ = s.standIn.Lease(context.WithoutCancel(ctx), key, holder, ttl)
	}
	return granted
}

// Release ends holder's lease, in whichever store gave it.
func (s *Store) Release(ctx context.Context, key session.Key, holder string) {
	s.try(ctx, writing, func(ctx context.Context) error { return s.primary.Release(ctx, key, holder) })
	_ = s.standIn.Release(context.WithoutCancel(ctx), key, holder)
}

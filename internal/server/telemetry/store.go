package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"

	"github.com/stateproxy/stateproxy/session"
)

// Watch returns a store that counts the failed reads and writes of the given one.
func (t *Telemetry) Watch(store session.Store) session.Store {
	// A series that appears with the first failure would have no rate.
	t.storeErrors.Add(context.Background(), 0)
	return watchedStore{store, t.storeErrors}
}

type watchedStore struct {
	session.Store
	failures metric.Int64Counter
}

func (s watchedStore) Get(ctx context.Context, keys ...session.Key) ([]*session.Checkpoint, error) {
	found, err := s.Store.Get(ctx, keys...)
	return found, s.count(ctx, err)
}

func (s watchedStore) Put(ctx context.Context, writes ...session.Write) ([]bool, error) {
	stale, err := s.Store.Put(ctx, writes...)
	return stale, s.count(ctx, err)
}

// Paused is polled, so it shows an outage while the proxy tries nothing else.
func (s watchedStore) Paused(ctx context.Context) ([]string, error) {
	routes, err := s.Store.Paused(ctx)
	return routes, s.count(ctx, err)
}

func (s watchedStore) count(ctx context.Context, err error) error {
	if err != nil && !errors.Is(err, context.Canceled) {
		s.failures.Add(ctx, 1)
	}
	return err
}

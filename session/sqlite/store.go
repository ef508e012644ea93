package sqlite

import (
	"context"
	"database/sql"
	"time"

	"github.com/stateproxy/stateproxy/internal/storage/books"
	"github.com/stateproxy/stateproxy/session"
)

// Get implements session.Store.
func (s *Store) Get(ctx context.Context, keys ...session.Key) ([]*session.Checkpoint, error) {
	list, err := books.Encode(keys)
	if err != nil {
		return nil, err
	}
	found := make([]*session.Checkpoint, len(keys))
	err = s.read(ctx, func(rows *sql.Rows) error {
		var position int
		var record sql.RawBytes
		if err := rows.Scan(&position, &record); err != nil {
			return err
		}
		found[position] = books.Readable(record)
		return nil
	}, `SELECT wanted.key, record FROM json_each(?) AS wanted
		CROSS JOIN checkpoints ON checkpoints.key = wanted.value WHERE expires > ?`, string(list), now())
	if err != nil {
		return nil, err
	}
	return found, nil
}

// Put implements session.Store.
func (s *Store) Put(ctx context.Context, writes ...session.Write) ([]bool, error) {
	records, err := books.EncodeWrites(writes)
	if err != nil {
		return nil, err
	}
	stale := make([]bool, len(writes))
	err = s.write(ctx, func(w *writer) (err error) {
		for i, write := range writes {
			if stale[i], err = w.put(write, records[i], s.expiry()); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return stale, nil
}

func (w *writer) put(write session.Write, record []byte, expires int64) (stale bool, err error) {
	var stored []byte
	key := string(write.Key)
	if err := w.scan("SELECT record FROM checkpoints WHERE key = ? AND expires > ?", []any{key, now()}, &stored); err != nil {
		return false, err
	}
	if !books.Replaces(write.Checkpoint.Revision, stored) {
		return true, nil
	}
	return false, w.exec("REPLACE INTO checkpoints VALUES (?, ?, ?, ?)",
		key, []byte(books.CleanID(write.Checkpoint.Session)), expires, record)
}

// DeleteSession implements session.Store.
func (s *Store) DeleteSession(ctx context.Context, id string) error {
	return s.erase(ctx, "DELETE FROM checkpoints WHERE session = ?", []byte(books.CleanID(id)))
}

// Lease implements session.Store.
func (s *Store) Lease(ctx context.Context, key session.Key, holder string, ttl time.Duration) (bool, error) {
	var changed int64
	err := s.write(ctx, func(w *writer) (err error) {
		changed, err = w.affect(`INSERT INTO leases VALUES (?1, ?2, ?3 + ?4)
			ON CONFLICT DO UPDATE SET holder = ?2, expires = ?3 + ?4 WHERE holder = ?2 OR expires <= ?3`,
			string(key), holder, now(), ttl.Milliseconds())
		return err
	})
	return err == nil && changed == 1, err
}

// Release implements session.Store.
func (s *Store) Release(ctx context.Context, key session.Key, holder string) error {
	return s.write(ctx, func(w *writer) error {
		return w.exec("DELETE FROM leases WHERE key = ? AND holder = ?", string(key), holder)
	})
}

// SetPaused implements session.Store.
func (s *Store) SetPaused(ctx context.Context, route string, paused bool) error {
	return s.write(ctx, func(w *writer) error {
		if paused {
			return w.exec("INSERT OR IGNORE INTO pauses VALUES (?)", route)
		}
		return w.exec("DELETE FROM pauses WHERE ? IN (route, ?)", route, session.AllRoutes)
	})
}

// Paused implements session.Store.
func (s *Store) Paused(ctx context.Context) ([]string, error) {
	return column[string](ctx, s, "SELECT route FROM pauses ORDER BY route")
}

func column[T any](ctx context.Context, s *Store, query string, args ...any) (values []T, err error) {
	err = s.read(ctx, func(rows *sql.Rows) error {
		var value T
		err := rows.Scan(&value)
		values = append(values, value)
		return err
	}, query, args...)
	return values, err
}

package sqlite

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/session"
	"github.com/stateproxy/stateproxy/session/storetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tempPath has characters that mean something in a file: URL.
func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "new folder", "a#b%20.db") }

func open(t testing.TB, path string, ttl time.Duration) *Store {
	t.Helper()
	s, err := Open(path, ttl)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func TestStore(t *testing.T) {
	t.Parallel()
	storetest.TestStore(t, func(t *testing.T, ttl time.Duration) (session.Store, func(session.Key, []byte)) {
		s := open(t, tempPath(t), ttl)
		return s, func(key session.Key, record []byte) {
			must(t, s.write(t.Context(), func(w *writer) error {
				return w.exec("REPLACE INTO checkpoints VALUES (?, '', ?, ?)", string(key), s.expiry(), record)
			}))
		}
	})
}

func TestLedger(t *testing.T) {
	t.Parallel()
	storetest.TestLedger(t, func(t *testing.T, ttl time.Duration) baseline.Ledger { return open(t, tempPath(t), ttl) })
}

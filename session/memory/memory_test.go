package memory

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/session"
	"github.com/stateproxy/stateproxy/session/storetest"
)

func TestStore(t *testing.T) {
	storetest.TestStore(t, func(_ *testing.T, ttl time.Duration) (session.Store, func(session.Key, []byte)) {
		s := New(ttl)
		return s, func(key session.Key, record []byte) {
			s.checkpoints.put(string(key), checkpoint{record: record}, len(record), time.Now())
		}
	})
}

func TestLedger(t *testing.T) {
	storetest.TestLedger(t, func(_ *testing.T, ttl time.Duration) baseline.Ledger { return New(ttl) })
}

func TestEvictionSparesWhatIsInUse(t *testing.T) {
	s := newBounded(time.Hour, 10_000, 10_000)
	state := json.RawMessage(`"` + strings.Repeat("x", 1000) + `"`)
	for i := range 100 {
		id := fmt.Sprint(i)
		if _, err := s.Put(t.Context(), session.Write{Key: session.Key(id), Checkpoint: &session.Checkpoint{State: state}}); err != nil {
			t.Fatal(err)
		}
		if err := s.Append(t.Context(), baseline.Call{ID: "row", Session: id, Kind: baseline.KindAgent}); err != nil {
			t.Fatal(err)
		}
		if found, _ := s.Get(t.Context(), "0"); found[0] == nil {
			t.Fatalf("a record that every request reads was evicted by write %d", i)
		}
	}
	if found, _ := s.Get(t.Context(), "85", "99"); found[0] != nil || found[1] == nil {
		t.Errorf("got %v, want only the newer of two records", found)
	}
	if overview, _ := s.Overview(t.Context()); overview.Sessions == 0 || overview.Sessions > 20 || overview.Totals.Steps != 100 {
		t.Errorf("%d sessions and %d steps, want a few sessions and every step", overview.Sessions, overview.Totals.Steps)
	}
}

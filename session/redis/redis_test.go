package redis

import (
	"testing"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/testkit/redistest"
	"github.com/stateproxy/stateproxy/session"
	"github.com/stateproxy/stateproxy/session/storetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, address string, ttl time.Duration) *Store {
	t.Helper()
	s, err := Open(address, ttl)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// conform runs both suites at address, emptying the masters before each rule.
func conform(t *testing.T, address string, masters ...*redistest.Server) {
	empty := func(t *testing.T, ttl time.Duration) *Store {
		for _, master := range masters {
			master.Do("FLUSHALL")
		}
		return open(t, address, ttl)
	}
	storetest.TestStore(t, func(t *testing.T, ttl time.Duration) (session.Store, func(session.Key, []byte)) {
		s := empty(t, ttl)
		return s, func(key session.Key, record []byte) {
			must(t, s.client.Set(t.Context(), checkpointPrefix+string(key), record, ttl).Err())
		}
	})
	storetest.TestLedger(t, func(t *testing.T, ttl time.Duration) baseline.Ledger { return empty(t, ttl) })
}

// patient keeps a busy test machine from looking like a stalled server.
const patient = "timeout=30s"

func TestStandalone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	conform(t, server.URL+"/3?"+patient, server)
}

func TestTLSAndACL(t *testing.T) {
	t.Parallel()
	server := redistest.StartTLS(t)
	conform(t, server.URL+"&"+patient, server)
}

func TestSentinelWithTLSAndACL(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinelTLS(t)
	conform(t, sentinel.URL+"&"+patient, sentinel.Master)
}

func TestClusterWithTLSAndACL(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartClusterTLS(t)
	conform(t, cluster.URL+"&"+patient, cluster.Nodes...)
}

package telemetry

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/stateproxy/stateproxy/internal/storage"
	"github.com/stateproxy/stateproxy/internal/testkit/redistest"
	"github.com/stateproxy/stateproxy/session"
)

func TestAStoreThatReadsButCannotWriteIsCounted(t *testing.T) {
	telemetry, err := Start(t.Context(), slog.New(slog.DiscardHandler), nil)
	assert.NilError(t, err)
	defer func() { assert.Check(t, telemetry.Stop(t.Context())) }()
	server := redistest.Start(t)
	backend, err := storage.Open(server.URL+"?timeout=30s", 0)
	assert.NilError(t, err)
	defer backend.Close()
	store := telemetry.Watch(backend)

	for _, want := range []string{"0", "1"} {
		_, _ = store.Get(t.Context(), "t:key")
		_, _ = store.Put(t.Context(), session.Write{Key: session.Key("t:" + want), Checkpoint: &session.Checkpoint{Session: "s"}})
		scrape := httptest.NewRecorder()
		telemetry.Metrics.ServeHTTP(scrape, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
		assert.Assert(t, strings.Contains(scrape.Body.String(), "stateproxy_store_errors_total "+want+"\n"), scrape.Body)
		server.Do("CONFIG", "SET", "maxmemory", "1")
	}
}

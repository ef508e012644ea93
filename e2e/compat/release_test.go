// Package compat_test holds this release to what earlier ones left behind.
//
// testdata/format1 was written by the binary of release 844ed87, and is never
// regenerated. In each mode a scripted agent opened boxes until the first had
// been cut from its prompt. The files are the store, the session's export, the
// last captured request, and the request that the agent would send next.
package compat_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/stateproxy/stateproxy/internal/cli/replay"
	"github.com/stateproxy/stateproxy/internal/operator"
	"github.com/stateproxy/stateproxy/internal/storage"
	"github.com/stateproxy/stateproxy/proxy"
)

var modes = []proxy.Mode{proxy.ModeAuto, proxy.ModeStep}

func fixture(t *testing.T, mode proxy.Mode, name string) []byte {
	packed, err := os.ReadFile(filepath.Join("testdata", "format1", string(mode), name+".gz"))
	assert.NilError(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	assert.NilError(t, err)
	content, err := io.ReadAll(reader)
	assert.NilError(t, err)
	return content
}

func fixtureFile(t *testing.T, mode proxy.Mode, name string) string {
	path := filepath.Join(t.TempDir(), name)
	assert.NilError(t, os.WriteFile(path, fixture(t, mode, name), 0o600))
	return path
}

func open(t *testing.T, address string) storage.Backend {
	backend, err := storage.Open(address, time.Hour)
	assert.NilError(t, err)
	t.Cleanup(func() { assert.Check(t, backend.Close()) })
	return backend
}

// wantCarriesOn sends the agent's next request, with the settings under which its session began.
func wantCarriesOn(t *testing.T, mode proxy.Mode, backend storage.Backend) {
	var mu sync.Mutex
	var prompts []string
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.Check(t, err)
		mu.Lock()
		defer mu.Unlock()
		prompts = append(prompts, string(body))
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":"Done."}}]}`)
	}))
	defer upstream.Close()
	p, err := proxy.New(proxy.Config{
		Route: proxy.Route{Upstream: upstream.URL + "/v1", Mode: mode, FoldAfter: 3000, ContextWindow: 100_000},
		Store: backend, Ledger: backend,
	})
	assert.NilError(t, err)

	request := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", bytes.NewReader(fixture(t, mode, "request.json")))
	request.Header.Set("Authorization", "Bearer test-key")
	answer := httptest.NewRecorder()
	p.ServeHTTP(answer, request)
	assert.NilError(t, p.Close(t.Context())) // waits for any fold

	assert.Equal(t, answer.Code, http.StatusOK)
	assert.Equal(t, len(prompts), 1, "the proxy made a call of its own")
	assert.Check(t, cmp.Contains(prompts[0], "holds item-101"), "Σ is missing")
	assert.Check(t, !strings.Contains(prompts[0], "Box 1 contains"), "the first result was not cut")

	export := gjson.ParseBytes(fixture(t, mode, "export.json"))
	assert.Equal(t, answer.Header().Get("X-Stateproxy-Session"), export.Get("session").Str)
	calls, err := backend.Calls(t.Context(), export.Get("session").Str)
	assert.NilError(t, err)
	assert.Equal(t, len(calls), len(export.Get("calls").Array())+1)
}

func TestAnEarlierReleasesSessionCarriesOnFromItsStore(t *testing.T) {
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) { wantCarriesOn(t, mode, open(t, fixtureFile(t, mode, "store.db"))) })
	}
}

func TestAnEarlierReleasesExportImportsWhole(t *testing.T) {
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) {
			export := fixture(t, mode, "export.json")
			archive, err := operator.ParseArchive(export)
			assert.NilError(t, err)
			backend := open(t, storage.Memory)
			service := operator.Service{Store: backend, Ledger: backend}
			_, err = service.Import(t.Context(), archive, "")
			assert.NilError(t, err)

			again, err := service.Export(t.Context(), archive.Session)
			assert.NilError(t, err)
			var written bytes.Buffer
			assert.NilError(t, again.Write(&written))
			wantKept(t, "", gjson.ParseBytes(written.Bytes()), gjson.ParseBytes(export))
			wantCarriesOn(t, mode, backend)
		})
	}
}

// wantKept lets a later release add members, but not lose or change one.
func wantKept(t *testing.T, path string, got, want gjson.Result) {
	switch {
	case want.IsObject():
		for name, member := range want.Map() {
			// An import counts revisions afresh.
			if name != "revision" {
				wantKept(t, path+"/"+name, got.Map()[name], member)
			}
		}
	case want.IsArray():
		assert.Equal(t, len(got.Array()), len(want.Array()), path)
		for i, element := range want.Array() {
			wantKept(t, path+"/#", got.Array()[i], element)
		}
	default:
		assert.Check(t, cmp.Equal(got.Raw, want.Raw), path)
	}
}

func TestAnEarlierReleasesCaptureLoadsForReplay(t *testing.T) {
	for _, mode := range modes {
		recordings, err := replay.Load(fixtureFile(t, mode, "capture.json"))
		assert.NilError(t, err)
		assert.Equal(t, len(recordings.Runs), 1)
	}
}

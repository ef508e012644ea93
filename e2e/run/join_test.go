//go:build unix

package run

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/stateproxy/stateproxy/internal/storage"
	"github.com/stateproxy/stateproxy/proxy"
)

func TestARunJoinsARunningProxy(t *testing.T) {
	for code, runStore := range []string{"server.db", "other.db"} {
		u := newUser(t)
		serverStore := filepath.Join(u.home, "server.db")
		store, err := storage.Open(serverStore, 0)
		u.want(err == nil, "%v", err)
		defer store.Close()
		running, err := proxy.New(proxy.Config{Route: proxy.Route{Upstream: u.upstream, AB: new(100)}, Store: store, Ledger: store})
		u.want(err == nil, "%v", err)
		defer running.Close(t.Context())
		server := httptest.NewServer(running)
		defer server.Close()
		u.env = append(u.env, "OPENAI_BASE_URL="+server.URL+"/v1")

		stdout, summary, _ := u.run("run", "--json", "--store", filepath.Join(u.home, runStore), "--", "sh", "-c", fmt.Sprint(`"$AGENT" ask; exit `, code))
		u.want(stdout == "scripted hello\n" && gjson.Get(summary, "[totals.steps,warnings.#,joined.#]").Raw == "[1,0,1]", "output %q, summary %s", stdout, summary)

		// Another token reaches neither the outcome nor the figures.
		body := fmt.Sprintf(`{"sessions":%s,"success":%v}`, gjson.Get(summary, "sessions").Raw, code != 0)
		request, answer := httptest.NewRequest(http.MethodPost, "/v1/stateproxy/run", strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("X-Stateproxy-Run", "another")
		running.ServeHTTP(answer, request)
		u.want(gjson.Get(answer.Body.String(), "totals.steps").Raw == "0", "another run got %s", answer.Body)

		listed, _, _ := u.run("sessions", "list", "--json", "--store", serverStore)
		got := gjson.Get(listed, "sessions.#.[arm,totals.steps,outcome.success]").Raw
		u.want(got == fmt.Sprintf(`[["on",1,%v]]`, code == 0), "listed %s", listed)
	}
}

package admin

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/storage"
	"github.com/stateproxy/stateproxy/internal/testkit/redistest"
	"github.com/stateproxy/stateproxy/session"
	"github.com/stateproxy/stateproxy/session/memory"
)

const awkwardID = "team/a b?<script>%"

var awkwardPath = "/api/sessions/" + url.PathEscape(awkwardID)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t testing.TB, o Options) *httptest.Server {
	server := httptest.NewServer(Handler(o))
	t.Cleanup(server.Close)
	return server
}

// send takes headers as names and values in turn.
func send(t testing.TB, server *httptest.Server, method, path, body string, headers ...string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, server.URL+path, strings.NewReader(body))
	must(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	response, err := server.Client().Do(request)
	must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(answer)
}

func seeded(t *testing.T) Options {
	store := memory.New(time.Hour)
	_, err := store.Put(t.Context(),
		session.Write{Key: "folded", Checkpoint: &session.Checkpoint{State: json.RawMessage(`{"next":"x","goal":"\ud800"}`), Watermark: 4}},
		session.Write{Key: "latest", Checkpoint: &session.Checkpoint{StateAt: "folded"}})
	must(t, err)
	must(t, store.Append(t.Context(),
		baseline.Call{
			ID: "1", Session: awkwardID, Time: time.Unix(3, 0), Kind: baseline.KindAgent, Arm: baseline.ArmOn, TraceID: "4bf9", Checkpoint: "latest",
			Usage: baseline.Usage{Prompt: 100}, Baseline: baseline.Usage{Prompt: 400},
		},
		baseline.Call{ID: "2", Session: awkwardID, Time: time.Unix(4, 0), Kind: baseline.KindFold, Usage: baseline.Usage{Prompt: 50}},
		baseline.Call{ID: "3", Session: "short", Time: time.Unix(2, 0), Kind: baseline.KindAgent, Reason: "short", TraceID: "shared"},
		baseline.Call{ID: "4", Session: "lost", Time: time.Unix(1, 0), Kind: baseline.KindAgent, Checkpoint: "expired", TraceID: "shared"}))
	return Options{Store: store, Ledger: store}
}

func TestAPI(t *testing.T) {
	server := serve(t, seeded(t))
	for _, c := range []struct {
		method, path, body string
		status             int
		pick, want         string
	}{
		{"GET", "/api/sessions", "", 200, "sessions.#.totals.calls", `[2,1,1]`},
		{"GET", "/api/sessions?q=HOR&limit=1", "", 200, "sessions.#.id", `["short"]`},
		{"GET", "/api/sessions?q=nothing", "", 200, "@this", `{"sessions":[]}`},
		{"GET", awkwardPath, "", 200, "[state,watermark,calls.#,savings.sent_tokens,savings.passthrough_tokens]", `[{"next":"x","goal":"\ud800"},4,2,150,400]`},
		{"GET", "/api/sessions/short", "", 200, "state", `{}`},
		{"GET", "/api/sessions/lost", "", 200, "[state,calls.#]", `[null,1]`},
		{"GET", "/api/overview", "", 200, "[sessions,totals.passthrough,savings.tokens,savings.usd,paused]", `[3,{"short":1},250,[]]`},
		{"POST", awkwardPath + "/outcome", `{"success":false}`, 200, "outcome.success", `false`},
		{"POST", awkwardPath + "/outcome", `{"score":0.8}`, 200, "outcome", `{"success":true,"score":0.8}`},
		{"POST", awkwardPath + "/outcome", `{"score":80}`, 400, "", "from 0 to 1"},
		{"GET", "/api/experiment?experiment=other", "", 400, "", "no such experiment"},
		{"POST", "/api/sessions/4BF9/outcome", `{"success":true}`, 200, "id", `"` + awkwardID + `"`},
		{"GET", "/api/experiment?max_loss=2", "", 200, "[arms.on.successes,arms.off.sessions,left_out,verdict.result]", `[1,0,2,"not enough data"]`},
		{"GET", "/api/sessions/unknown", "", 404, "", "no such session"},
		{"POST", "/api/sessions/unknown/outcome", `{"success":true}`, 404, "", "no such session"},
		{"POST", "/api/sessions/shared/outcome", `{"success":true}`, 409, "", "several sessions"},
		{"POST", "/api/sessions/short/outcome", `{"sucess":true}`, 400, "", `{"success":true}`},
		{"GET", "/api/sessions/short/outcome", "", 405, "", "use POST"},
		{"GET", "/api/sessions?limit=many", "", 400, "", "limit"},
		{"GET", "/api/sessions?cursor=x", "", 400, "", "cursor"},
		{"GET", "/api/experiment?max_loss=NaN", "", 400, "", "max_loss"},
		{"GET", "/api/other", "", 404, "", "no such endpoint"},
	} {
		status, body := send(t, server, c.method, c.path, c.body)
		matches := strings.TrimSpace(gjson.Get(body, c.pick).Raw) == c.want
		if c.status != http.StatusOK {
			matches = strings.Contains(gjson.Get(body, "error.message").Str, c.want)
		}
		if status != c.status || !matches {
			t.Errorf("%s %s: got %d %s, want %d with %s", c.method, c.path, status, body, c.status, c.want)
		}
	}
}

func TestHeldRowsAreFlushedFirst(t *testing.T) {
	o := seeded(t)
	o.Flush = func(ctx context.Context) error { return o.Ledger.Append(ctx, baseline.Call{ID: "1", Session: "new"}) }
	if status, body := send(t, serve(t, o), "GET", "/api/sessions/new", ""); status != http.StatusOK {
		t.Errorf("got %d %s", status, body)
	}
}

func TestStoreThatIsDownGives503(t *testing.T) {
	redis := redistest.Start(t)
	redis.Kill()
	store, err := storage.Open(redis.URL, 0)
	must(t, err)
	defer store.Close()
	server := serve(t, Options{Store: store, Ledger: store})
	for _, path := range []string{"/api/overview", "/api/sessions", "/api/sessions/a", "/api/experiment"} {
		if status, body := send(t, server, "GET", path, ""); status != http.StatusServiceUnavailable {
			t.Errorf("%s: got %d %s", path, status, body)
		}
	}
}

func TestAccess(t *testing.T) {
	const outcome = "/api/sessions/short/outcome"
	bearer := []string{"Authorization", "Bearer secret"}
	for name, c := range map[string]struct {
		listen, token, path string
		headers             []string
		want                int
	}{
		"localhost":              {"127.0.0.1:1", "", "/", []string{"Host", "localhost:8485"}, 200},
		"IPv6 loopback":          {"[::1]:1", "", "/", []string{"Host", "[::1]"}, 200},
		"foreign host":           {"127.0.0.1:1", "", "/api/sessions", []string{"Host", "localhost.example.com"}, 403},
		"foreign host and token": {"127.0.0.1:1", "secret", "/", append([]string{"Host", "example.com"}, bearer...), 403},
		"service name and token": {":1", "secret", "/metrics", append([]string{"Host", "stateproxy.svc"}, bearer...), 200},
		"cross-site write":       {"127.0.0.1:1", "", outcome, []string{"Sec-Fetch-Site", "cross-site"}, 403},
		"write from other port":  {"127.0.0.1:1", "", outcome, []string{"Origin", "http://127.0.0.1:1"}, 403},
		"cross-site with token":  {":1", "secret", outcome, append([]string{"Origin", "https://example.com"}, bearer...), 403},
		"same-origin write":      {"127.0.0.1:1", "", outcome, []string{"Sec-Fetch-Site", "same-origin"}, 200},
		"metrics without token":  {":1", "secret", "/metrics", nil, 401},
		"console without token":  {":1", "secret", "/", nil, 401},
		"wrong token":            {":1", "secret", "/api/sessions", []string{"Authorization", "Bearer secre"}, 401},
		"token as password":      {":1", "secret", "/", []string{"Authorization", "Basic bWU6c2VjcmV0"}, 200},
	} {
		o := seeded(t)
		page := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
		o.Listen, o.Token, o.Metrics, o.Console = c.listen, c.token, page, page
		method := http.MethodGet
		if c.path == outcome {
			method = http.MethodPost
		}
		if status, body := send(t, serve(t, o), method, c.path, `{"success":true}`, c.headers...); status != c.want {
			t.Errorf("%s: got %d %s, want %d", name, status, body, c.want)
		}
	}
}

func TestCheckListen(t *testing.T) {
	for address, open := range map[string]bool{
		"127.0.0.1:8485": false, "localhost:0": false, "[::1]:1": false, ":8485": true, "0.0.0.0:1": true, "[::]:1": true, "example.com:1": true,
	} {
		if err := CheckListen(address, ""); (err != nil) != open {
			t.Errorf("%s without a token: %v", address, err)
		}
		must(t, CheckListen(address, "secret"))
	}
	if CheckListen("8485", "secret") == nil {
		t.Error("a bare port was accepted")
	}
}

package proxy_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stateproxy/stateproxy/proxy"
)

type routeTable = map[string]proxy.Route

// routed is a request, and either the upstream's view of it or the start of the refusal.
type routed struct {
	path, body, want string
	header           []string
}

// checkRouting uses Wrap, so that no request leaves the process whatever host it names.
func checkRouting(t *testing.T, config proxy.Config, cases []routed) {
	t.Helper()
	var sent string
	var body []byte
	wrap := proxy.Wrap
	if config.Upstream == "" {
		// Without a default route, only refusals are tried.
		wrap = func(_ http.Handler, c proxy.Config) (*proxy.Proxy, error) { return proxy.New(c) }
	}
	p, err := wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Stateproxy-Call") == "" {
			sent = strings.TrimSpace(r.Host + r.URL.Path + " " + r.Header.Get("Authorization") + r.Header.Get("X-Api-Key"))
			body, _ = io.ReadAll(r.Body)
		}
		w.WriteHeader(http.StatusTeapot)
	}), config)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close(t.Context())
	for _, c := range cases {
		method := http.MethodPost
		if c.body == "" {
			method = http.MethodGet
		}
		request := httptest.NewRequestWithContext(t.Context(), method, cmp.Or(c.path, "/v1/chat/completions"), strings.NewReader(c.body))
		request.Header.Set("Content-Type", "application/json")
		for i := 0; i < len(c.header); i += 2 {
			request.Header.Set(c.header[i], c.header[i+1])
		}
		sent = ""
		reply := httptest.NewRecorder()
		p.ServeHTTP(reply, request)
		if words, refused := strings.CutPrefix(c.want, "refused: "); refused {
			if sent != "" || !strings.Contains(reply.Body.String(), words) {
				t.Errorf("%+v: sent %q, and answered %s", c, sent, reply.Body)
			}
		} else if sent != c.want || string(body) != c.body {
			t.Errorf("%+v: sent %q with %q, and answered %s", c, sent, body, reply.Body)
		}
	}
}

func asking(model string) string {
	return fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":"hi"}]}`, model)
}

func byModel(host string, patterns ...string) proxy.Route {
	return proxy.Route{Upstream: "http://" + host + "/v1", Match: proxy.Match{Models: patterns}}
}

var (
	anthropicClient = []string{"Anthropic-Version", "2023-06-01"}
	anthropicKey    = []string{"X-Api-Key", "sk-ant-test"}
)

func TestTheMostSpecificRouteWins(t *testing.T) {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, asking("qwen3"))
	_ = zipper.Close()
	checkRouting(t, proxy.Config{Route: proxy.Route{Upstream: "http://main.invalid/v1"}, Routes: routeTable{
		"a": byModel("wide.invalid", "qwen*", "*/llama"), "b": byModel("later.invalid", "qwen*"),
		"c": byModel("long.invalid", "qwen3.5*"), "d": byModel("exact.invalid", "qwen3.5"),
		"e": {Upstream: "http://responses.invalid/v1", Match: proxy.Match{Protocols: []string{"responses"}}},
		"f": {Upstream: "http://both.invalid/v1", Match: proxy.Match{Protocols: []string{"responses"}, Models: []string{"qwen*"}}},
	}}, []routed{
		{body: asking("gpt-5"), want: "main.invalid/v1/chat/completions"},
		{body: asking("Qwen3x5"), want: "wide.invalid/v1/chat/completions"},
		{body: asking("a/b/llama"), want: "wide.invalid/v1/chat/completions"},
		{body: asking("qwen3.5-9b"), want: "long.invalid/v1/chat/completions"},
		{body: asking("qwen3.5"), want: "exact.invalid/v1/chat/completions"},
		{body: zipped.String(), header: []string{"Content-Encoding", "gzip"}, want: "wide.invalid/v1/chat/completions"},
		{body: asking("qwen3"), header: []string{"X-Stateproxy-Route", "default"}, want: "main.invalid/v1/chat/completions"},
		{path: "/with/route=d/v1/chat/completions", body: "{", want: "exact.invalid/v1/chat/completions"},
		{path: "/v1/responses", body: `{"model":"gpt-5","input":"hi"}`, want: "responses.invalid/v1/responses"},
		{path: "/v1/responses", body: `{"model":"qwen3","input":"hi"}`, want: "both.invalid/v1/responses"},
		{path: "/v1/responses/resp_1", want: "responses.invalid/v1/responses/resp_1"},
		{path: "/v1/embeddings", body: ` {"model":"qwen3","input":"hi"}`, want: "wide.invalid/v1/embeddings"},
		{path: "/v1/models", want: "main.invalid/v1/models"},
		{path: "/deployments/qwen3/chat/completions", body: asking(""), want: "wide.invalid/deployments/qwen3/chat/completions"},
		{body: `{"model":"qwen3","messages":7}`, want: "wide.invalid/v1/chat/completions"},
		{body: `{"model":"qwen3","messages":[`, want: "refused: no model can be read"},
		{body: asking("qwen3"), header: []string{"Content-Encoding", "unheard-of"}, want: "refused: no model can be read"},
	})
}

func TestNoRouteFits(t *testing.T) {
	checkRouting(t, proxy.Config{Routes: routeTable{"local": byModel("127.0.0.1:1", "qwen*"), "default": byModel("127.0.0.1:1", "llama*")}}, []routed{
		{body: asking("gpt-5"), want: `refused: No route matches protocol \"chat\" and model \"gpt-5\"`},
	})
}

func TestARouteChosenByModelGuardsItsKey(t *testing.T) {
	held := byModel("held.invalid", "paid-*")
	held.UpstreamKey = "held"
	config := proxy.Config{Route: proxy.Route{Upstream: "http://main.invalid/v1"}, Routes: routeTable{"paid": held}}
	browser := []string{"Origin", "http://page.invalid"}
	checkRouting(t, config, []routed{
		{body: asking("paid-1"), header: []string{"Authorization", "Bearer mine"}, want: "held.invalid/v1/chat/completions Bearer held"},
		{body: asking("free"), header: browser, want: "main.invalid/v1/chat/completions"},
		{body: asking("paid-1"), header: browser, want: "refused: browser_request"},
		{path: "/v1/embeddings", body: asking("paid-1"), header: browser, want: "refused: browser_request"},
	})
	config.ClientTokens = []string{"token"}
	checkRouting(t, config, []routed{
		{body: asking("paid-1"), want: "refused: client token"},
		{body: asking("free"), header: []string{"Authorization", "Bearer token"}, want: "main.invalid/v1/chat/completions"},
	})
}

func TestAKeyStaysWithItsVendor(t *testing.T) {
	claude := routeTable{"claude": {Upstream: "https://api.anthropic.com", Match: proxy.Match{Models: []string{"claude-*"}}}}
	checkRouting(t, proxy.Config{Route: proxy.Route{Upstream: "http://gateway.invalid/v1"}, Routes: claude}, []routed{
		{path: "/v1/messages", body: asking("claude-x"), header: anthropicKey, want: "api.anthropic.com/v1/messages sk-ant-test"},
		{path: "/v1/messages/count_tokens", body: asking("claude-x"), header: anthropicKey, want: "api.anthropic.com/v1/messages/count_tokens sk-ant-test"},
		{path: "/v1/models", header: anthropicKey, want: "api.anthropic.com/v1/models sk-ant-test"},
		{path: "/v1/models", header: anthropicClient, want: "api.anthropic.com/v1/models"},
		{path: "/v1/messages", body: asking("opus"), header: anthropicKey, want: "refused: The key is Anthropic's"},
		{body: asking("claude-x"), header: []string{"Authorization", "Bearer sk-proj-test"}, want: "refused: meant for OpenAI"},
	})
	checkRouting(t, proxy.Config{Route: proxy.Route{Upstream: "https://api.openai.com/v1"}}, []routed{
		{body: hello, header: anthropicKey, want: "refused: meant for Anthropic"},
		{path: "/v1/messages", body: hello, header: anthropicClient, want: "refused: meant for Anthropic"},
	})
}

func TestMessagesAndItsOtherPathsShareARoute(t *testing.T) {
	route := proxy.Route{Upstream: "http://other.invalid/anthropic", UpstreamKey: "held", Match: proxy.Match{Protocols: []string{"messages"}}}
	checkRouting(t, proxy.Config{Route: proxy.Route{Upstream: "http://main.invalid/v1"}, Routes: routeTable{"other": route}}, []routed{
		{path: "/v1/messages", body: hello, want: "other.invalid/anthropic/v1/messages held"},
		{path: "/messages", body: hello, want: "other.invalid/anthropic/v1/messages held"},
		{path: "/v1/messages/count_tokens", body: hello, want: "other.invalid/anthropic/v1/messages/count_tokens held"},
		{path: "/v1/models", header: anthropicClient, want: "other.invalid/anthropic/v1/models held"},
		{path: "/v1/models", want: "main.invalid/v1/models"},
		{body: hello, header: anthropicKey, want: "refused: The key is Anthropic's"},
	})
}

func TestARouteThatCannotWorkStopsStartUp(t *testing.T) {
	for want, route := range map[string]proxy.Route{
		`unknown protocol "grpc"`: {Upstream: "http://a.invalid", Match: proxy.Match{Protocols: []string{"grpc"}}},
		"a model's pattern":       byModel("a.invalid", ""),
		"a key of Anthropic's":    {Upstream: "https://api.openai.com/v1", UpstreamKey: "sk-ant-test"},
	} {
		if _, err := proxy.New(proxy.Config{Routes: routeTable{"r": route}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

//go:build live

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// liveUpstream is LIVE_UPSTREAM, or else a llama.cpp server that it starts.
func liveUpstream(t *testing.T) string {
	if url := os.Getenv("LIVE_UPSTREAM"); url != "" {
		return url
	}
	// The script is told its port, so one is found and given up first.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	address := listener.Addr().String()
	_, port, _ := net.SplitHostPort(address)
	start(t, exec.Command("../scripts/serve-model", "--port", port), 2*time.Minute, func(string) bool {
		response, err := http.Get("http://" + address + "/health")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return "http://" + address + "/v1"
}

// TestLiveModel fails only on what the proxy promises. How well the model does
// is logged, and may be poor.
func TestLiveModel(t *testing.T) {
	const secret = "4172"
	turns := []string{
		"Hello. I will tell you a few things about my trip.",
		"My locker number is " + secret + ".",
		"My train leaves from Lyon.",
		"My seat is in coach nine.",
		"What is my locker number?",
	}
	upstream := liveUpstream(t)
	for _, mode := range []string{"off", "step"} {
		t.Run(mode, func(t *testing.T) {
			proxy := serveURL(t, upstream, "--mode", mode, "--keep", "1")
			messages := []map[string]string{{"role": "system", "content": "You are a travel assistant. Answer in one short sentence."}}
			answer := ""
			for _, turn := range turns {
				messages = append(messages, map[string]string{"role": "user", "content": turn})
				began := time.Now()
				reply, action := proxy.chat(t, encode(map[string]any{"model": os.Getenv("LIVE_MODEL"), "temperature": 0, "max_tokens": 100, "messages": messages}))
				answer = reply.Get("choices.0.message.content").Str
				t.Logf("%q -> %q (%s, %d prompt tokens, %.0f s)", turn, answer, action, reply.Get("usage.prompt_tokens").Int(), time.Since(began).Seconds())
				if reply.Get("usage.completion_tokens").Int() == 0 || strings.Contains(answer, "<state_patch>") {
					t.Errorf("want a reply from the model without a patch, got %s", reply.Raw)
				}
				messages = append(messages, map[string]string{"role": "assistant", "content": answer})
			}
			t.Logf("remembered the locker number: %t", strings.Contains(answer, secret))
			id := proxy.getAdmin(t, "/api/sessions").Get("sessions.0.id").Str
			t.Logf("session: %s", proxy.getAdmin(t, fmt.Sprint("/api/sessions/", id)).Get("@ugly").Raw)
		})
	}
}

func (s server) getAdmin(t *testing.T, path string) gjson.Result {
	t.Helper()
	response, err := http.Get(s.admin + path)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return gjson.ParseBytes(body)
}

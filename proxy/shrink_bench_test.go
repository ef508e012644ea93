//go:build unix

package proxy_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stateproxy/stateproxy/proxy"
)

func processCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func lookCall(n int) string {
	return fmt.Sprintf(`{"role":"assistant","tool_calls":[{"id":"c%d","type":"function","function":{"name":"look","arguments":"{\"at\":%d}"}}]}`, n, n)
}

// lookResult is about 4 KB: in turn JSON, new lines, and lines of which half were seen.
func lookResult(n int) string {
	var lines []string
	for i := range 50 {
		line := fmt.Sprintf("%d: if err := process(item%d, options); err != nil { return nil, err }", i, n*50+i-25*(n%3))
		if n%3 == 0 {
			line = fmt.Sprintf(`  {"id": %d, "title": "Fix the parser in module %d", "done": %t}`, n, i, i%3 == 0)
		}
		lines = append(lines, line[strings.IndexByte(line, ' '):])
	}
	text := strings.Join(lines, "\n")
	if n%3 == 0 {
		text = "[" + strings.Join(lines, ",\n") + "]"
	}
	return fmt.Sprintf(`{"role":"tool","tool_call_id":"c%d","content":%q}`, n, text)
}

// cpuOfSteps times the steps by which a conversation grows from 0.9 MB to 1.1 MB. The
// agent calls the handler directly, and the upstream only reads, so nearly all of the CPU is the proxy's.
func cpuOfSteps(b *testing.B, shrink bool) (perStep time.Duration) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"choices":[{"index":0,"finish_reason":"tool_calls","message":%s}]}`, r.Header.Get("Reply"))
	}))
	defer upstream.Close()
	handler, err := proxy.New(proxy.Config{Route: proxy.Route{Upstream: upstream.URL + "/v1", Shrink: shrink, FoldAfter: 1e9, ContextWindow: 1e9}})
	if err != nil {
		b.Fatal(err)
	}
	defer handler.Close(b.Context())
	var history strings.Builder
	history.WriteString(`{"model":"m","messages":[{"role":"user","content":"go"}`)
	var start time.Duration
	steps := 0
	for n := 0; history.Len() < 1_100_000; n++ {
		if history.Len() > 900_000 {
			if steps++; steps == 1 {
				runtime.GC()
				start = processCPU(b)
			}
		}
		request := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", io.MultiReader(strings.NewReader(history.String()), strings.NewReader("]}")))
		request.ContentLength = int64(history.Len() + 2)
		request.Header.Set("Reply", lookCall(n))
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, request)
		if action := answer.Header().Get("X-Stateproxy-Action"); answer.Code != http.StatusOK || (action == "compacted") != (shrink && n > 0) {
			b.Fatalf("step %d: status %d, %s: %s", n, answer.Code, action, answer.Body)
		}
		history.WriteString("," + lookCall(n) + "," + lookResult(n))
	}
	return (processCPU(b) - start) / time.Duration(steps)
}

func BenchmarkShrinkCPU(b *testing.B) {
	var off, on time.Duration
	for b.Loop() {
		off, on = off+cpuOfSteps(b, false), on+cpuOfSteps(b, true)
	}
	ratio := float64(on) / float64(off)
	b.ReportMetric(off.Seconds()*1e3/float64(b.N), "off-ms/step")
	b.ReportMetric(ratio, "on/off")
	if ratio > 1.5 {
		b.Errorf("a step at 1 MB takes %.2f times the CPU with shrinking, above its target of 1.5", ratio)
	}
}

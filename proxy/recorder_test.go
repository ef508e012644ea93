package proxy_test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// recorder is a transport that prints each request on its way upstream. What a
// request repeats of the one before is left out, so every byte is still pinned.
type recorder struct {
	mu           sync.Mutex
	out          strings.Builder
	ids          map[string]int
	header, body string
}

func (r *recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		body, _ = io.ReadAll(request.Body)
		_ = request.Body.Close()
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	r.print(request, string(body))
	return http.DefaultTransport.RoundTrip(request)
}

func (r *recorder) print(request *http.Request, body string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintln(&r.out, request.Method, request.URL.RequestURI())
	if header := printHeader(request.Header); header != r.header {
		r.header = header
		r.out.WriteString(header)
	}
	if body == "" {
		return
	}
	if r.ids == nil {
		r.ids = map[string]int{}
	}
	body = abridge(body, r.ids)
	repeated := repeatedMessages(r.body, body)
	if repeated > 0 {
		fmt.Fprintf(&r.out, "⟨%d bytes as before⟩", repeated)
	}
	fmt.Fprintln(&r.out, body[repeated:])
	r.body = body
}

func (r *recorder) take() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.out.Reset()
	return r.out.String()
}

func printHeader(header http.Header) (text string) {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if name != "X-Stateproxy-Via" {
			text += fmt.Sprintf("  %s: %s\n", name, strings.Join(header[name], ", "))
		}
	}
	return text
}

// repeatedMessages is the length of the common start, up to its last closing brace.
func repeatedMessages(earlier, later string) int {
	n := 0
	for n < min(len(earlier), len(later)) && earlier[n] == later[n] {
		n++
	}
	return strings.LastIndexByte(later[:n], '}') + 1
}

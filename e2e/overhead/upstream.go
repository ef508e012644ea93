//go:build linux

package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stateproxy/stateproxy/internal/sim/loopback"
)

type message struct {
	Role    string     `json:"role,omitempty"`
	Content string     `json:"content,omitempty"`
	Calls   []toolCall `json:"tool_calls,omitempty"`
}

type toolCall struct {
	Index    *int   `json:"index,omitempty"`
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// newCall carries patch, unless that is empty.
func newCall(patch string) toolCall {
	call := toolCall{ID: "call_" + rand.Text(), Type: "function"}
	if patch != "" {
		patch = fmt.Sprintf(`,"state_patch":%q`, patch)
	}
	call.Function.Name, call.Function.Arguments = "read_file", fmt.Sprintf(`{"path":"src/%s.go"%s}`, rand.Text()[:8], patch)
	return call
}

// newPatch rewrites some of twelve notes, so that Σ changes and stays near 1.5 KB.
func newPatch(notes int) string {
	var entries []string
	for i, first := 0, int(rand.Text()[0]); i < notes; i++ {
		entries = append(entries, fmt.Sprintf(`"note%d":"Read %s.go: it handles its errors, closes what it opens, and holds no lock across a call."`,
			(first+i)%12, rand.Text()[:8]))
	}
	return `{"facts":{` + strings.Join(entries, ",") + "}}"
}

// upstream is a scripted model that never parses a request, so that 10 MB cost it one copy.
type upstream struct {
	server *http.Server
	// script is what the next streams follow.
	script atomic.Pointer[script]
	folds  sync.Map
}

func startUpstream() (u *upstream, err error) {
	u = &upstream{}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	for _, p := range []protocol{chat{}, messages{}} {
		routes.HandleFunc("POST "+p.path(), func(w http.ResponseWriter, r *http.Request) { u.complete(p, w, r) })
	}
	u.server, err = loopback.Serve(routes)
	return u, err
}

func (u *upstream) baseURL() string { return "http://" + u.server.Addr + "/v1" }

// foldsFor counts the calls that a contender has made on its own.
func (u *upstream) foldsFor(name string) *atomic.Int64 {
	count, _ := u.folds.LoadOrStore(name, new(atomic.Int64))
	return count.(*atomic.Int64)
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// mentions searches the ends of a body, where all but the messages are.
func mentions(body []byte, text string) bool {
	reach := min(len(body), 4*kb)
	return bytes.Contains(body[:reach], []byte(text)) || bytes.Contains(body[len(body)-reach:], []byte(text))
}

func (u *upstream) complete(p protocol, w http.ResponseWriter, r *http.Request) {
	buffer := buffers.Get().(*bytes.Buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(r.Body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	body, patch := buffer.Bytes(), ""
	if mentions(body, `"state_patch":`) {
		patch = newPatch(1)
	}
	a := answer{w: w, id: rand.Text(), model: p.model(), promptBytes: len(body)}
	if mentions(body, `"`+unknownModel+`"`) {
		a.model = unknownModel
	}
	streamed := mentions(body, `"stream":true`) || mentions(body, `"stream": true`)
	buffers.Put(buffer)

	a.reply = message{Role: "assistant", Calls: []toolCall{newCall(patch)}}
	if r.Header.Get("X-Stateproxy-Call") != "" {
		u.foldsFor(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "+dummyKey+"-")).Add(1)
		a.reply = message{Role: "assistant", Content: `{"state_patch":` + newPatch(12) + "}"}
	}
	if streamed {
		w.Header().Set("Content-Type", "text/event-stream")
		p.writeStream(&a, u.script.Load())
	} else {
		w.Header().Set("Content-Type", "application/json")
		p.writeWhole(&a)
	}
}

// answer is one reply on its way out.
type answer struct {
	w           http.ResponseWriter
	id, model   string
	promptBytes int
	reply       message
}

// tokens says that all but the last exchange was cached, in blocks of 128 tokens.
func (a *answer) tokens() (prompt, cached int) {
	const bytesPerToken = 3.5
	return int(float64(a.promptBytes) / bytesPerToken), int(float64(max(0, a.promptBytes-exchangeBytes))/bytesPerToken) / 128 * 128
}

func (a *answer) send(event string) {
	fmt.Fprint(a.w, event, "\n\n")
	_ = http.NewResponseController(a.w).Flush() // the client reports a broken stream
}

var words = strings.Fields("The next file should show whether that lock is still held when the reader returns, so I will open it now.")

// script is a stream of text deltas and then a tool call.
type script struct {
	deltas int
	// pace is called after each delta, with the length of the text so far.
	pace func(sent int)
}

func (s *script) speak(say func(text string)) {
	sent := 0
	for i := range s.deltas {
		word := " " + words[i%len(words)]
		if i == 0 {
			word = words[0]
		}
		say(word)
		sent += len(word)
		s.pace(sent)
	}
}

//go:build linux

package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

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
	routes.HandleFunc("POST /v1/chat/completions", u.complete)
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

func (u *upstream) complete(w http.ResponseWriter, r *http.Request) {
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
	a := answer{w: w, id: "chatcmpl-" + rand.Text(), model: knownModel, promptBytes: len(body), finish: "tool_calls"}
	if mentions(body, `"`+unknownModel+`"`) {
		a.model = unknownModel
	}
	streamed := mentions(body, `"stream":true`) || mentions(body, `"stream": true`)
	buffers.Put(buffer)

	a.reply = message{Role: "assistant", Calls: []toolCall{newCall(patch)}}
	if r.Header.Get("X-Stateproxy-Call") != "" {
		u.foldsFor(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "+dummyKey+"-")).Add(1)
		a.reply, a.finish = message{Role: "assistant", Content: `{"state_patch":` + newPatch(12) + "}"}, "stop"
	}
	if streamed {
		a.stream(u.script.Load())
	} else {
		a.whole()
	}
}

// answer is one reply on its way out.
type answer struct {
	w                 http.ResponseWriter
	id, model, finish string
	promptBytes       int
	reply             message
}

// usage says that all but the last exchange was cached, in blocks of 128 tokens.
func (a *answer) usage(output int) string {
	const bytesPerToken = 3.5
	prompt := int(float64(a.promptBytes) / bytesPerToken)
	cached := int(float64(max(0, a.promptBytes-exchangeBytes))/bytesPerToken) / 128 * 128
	return fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}`,
		prompt, output, prompt+output, cached)
}

func (a *answer) object(kind, rest string) string {
	return fmt.Sprintf(`{"id":%q,"object":%q,"created":%d,"model":%q,%s}`, a.id, kind, time.Now().Unix(), a.model, rest)
}

func (a *answer) whole() {
	reply, _ := json.Marshal(a.reply) // strings only
	a.w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(a.w, a.object("chat.completion", fmt.Sprintf(`"choices":[{"index":0,"message":%s,"finish_reason":%q}],%s`, reply, a.finish, a.usage(len(reply)/4))))
}

func (a *answer) event(data string) {
	fmt.Fprintf(a.w, "data: %s\n\n", data)
	_ = http.NewResponseController(a.w).Flush() // the client reports a broken stream
}

func (a *answer) delta(m message, finish string) {
	delta, _ := json.Marshal(m) // strings only
	a.event(a.object("chat.completion.chunk", fmt.Sprintf(`"choices":[{"index":0,"delta":%s,"finish_reason":%s}]`, delta, finish)))
}

var words = strings.Fields("The next file should show whether that lock is still held when the reader returns, so I will open it now.")

// script is a stream of text deltas and then a tool call.
type script struct {
	deltas int
	// pace is called after each delta, with the length of the text so far.
	pace func(sent int)
}

func (a *answer) stream(s *script) {
	a.w.Header().Set("Content-Type", "text/event-stream")
	a.delta(message{Role: "assistant"}, "null")
	sent := 0
	for i := range s.deltas {
		word := " " + words[i%len(words)]
		if i == 0 {
			word = words[0]
		}
		a.delta(message{Content: word}, "null")
		sent += len(word)
		s.pace(sent)
	}
	a.reply.Role, a.reply.Calls[0].Index = "", new(0)
	a.delta(a.reply, "null")
	a.delta(message{}, `"`+a.finish+`"`)
	a.event(a.object("chat.completion.chunk", `"choices":[],`+a.usage(s.deltas+30)))
	a.event("[DONE]")
}

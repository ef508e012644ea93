package doctor

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"sync"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/step/provider"
	"github.com/stateproxy/stateproxy/internal/step/upstream"
	"github.com/stateproxy/stateproxy/internal/wire"
)

// maxWitnessed is far above any honest answer to the doctor's questions.
const maxWitnessed = 16 << 20

// Call is the shape of one call to the endpoint. It goes into bug reports, so
// its strings are all the doctor's own.
type Call struct {
	Check   string `json:"check"`
	Purpose string `json:"purpose"`
	// AskedStream and OutputLimit describe the request, and the rest the answer.
	AskedStream bool `json:"asked_stream"`
	OutputLimit int  `json:"output_limit,omitzero"`
	// Status is 0 if no answer came.
	Status         int  `json:"status"`
	Streamed       bool `json:"streamed"`
	LabelledStream bool `json:"labelled_stream"`
	Failed         bool `json:"failed,omitzero"`
	TooLong        bool `json:"too_long,omitzero"`
	HitOutputLimit bool `json:"hit_output_limit,omitzero"`
	Prompt         int  `json:"prompt_tokens,omitzero"`
	Output         int  `json:"output_tokens,omitzero"`
	// Cached is nil where the endpoint gave no count.
	Cached      *int `json:"cached_tokens,omitzero"`
	CachedApart bool `json:"cached_apart,omitzero"`
}

func (c Call) cached() int {
	if c.Cached == nil {
		return 0
	}
	return *c.Cached
}

func (c Call) isFold() bool { return c.Purpose == string(baseline.KindFold) }

// witness stands between the private proxy and the endpoint, where it sees the
// habits that the proxy would smooth over.
type witness struct {
	next     http.RoundTripper
	protocol wire.Protocol

	mu    sync.Mutex
	check string
	calls []Call
}

// begin names the check that later calls belong to.
func (w *witness) begin(check string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.check = check
}

// seen lists the calls of one check, or of all.
func (w *witness) seen(check string) (calls []Call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, call := range w.calls {
		if check == "" || call.Check == check {
			calls = append(calls, call)
		}
	}
	return calls
}

// last is the zero Call if the check made none.
func (w *witness) last(check string) Call {
	calls := w.seen(check)
	if len(calls) == 0 {
		return Call{}
	}
	return calls[len(calls)-1]
}

func (w *witness) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodPost {
		return w.next.RoundTrip(request)
	}
	sent, err := drain(request.Body)
	if err != nil {
		return nil, err
	}
	call := Call{Purpose: cmp.Or(request.Header.Get("X-Stateproxy-Call"), string(baseline.KindAgent)), Failed: true}
	if parsed, err := wire.Parse(w.protocol, sent, nil, ""); err == nil {
		call.AskedStream, call.OutputLimit = parsed.Stream, parsed.MaxOutput
	}
	w.mu.Lock()
	call.Check = w.check
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.calls = append(w.calls, call)
	}()

	request = request.Clone(request.Context())
	request.Body = replay(sent)
	response, err := w.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	w.read(response, &call)
	return response, nil
}

// read describes a response in call, and leaves it to be read again.
func (w *witness) read(response *http.Response, call *Call) {
	var received bytes.Buffer
	copied := *response
	copied.Body = struct {
		io.Reader
		io.Closer
	}{io.TeeReader(io.LimitReader(response.Body, maxWitnessed), &received), response.Body}
	call.Status, call.LabelledStream = response.StatusCode, upstream.LabelledStream(response)
	if response.StatusCode/100 == 2 {
		w.readReply(&copied, call)
	} else {
		body, _ := drain(copied.Body) // the status is a refusal, however much of its body came
		fault, _ := provider.Classify(response.StatusCode, body)
		call.TooLong = fault == provider.TooLong
	}
	response.Body = replay(received.Bytes())
}

func (w *witness) readReply(response *http.Response, call *Call) {
	call.Streamed = upstream.IsStream(response)
	reply, err := upstream.ReadWhole(response, w.protocol)
	call.Failed, call.TooLong, call.HitOutputLimit = err != nil, upstream.RefusedFor(err, provider.TooLong), reply.Truncated
	call.Prompt, call.Output, call.CachedApart = reply.Usage.Prompt, reply.Usage.Output, reply.Usage.Apart
	if reply.Usage.HasCached {
		call.Cached = &reply.Usage.Cached
	}
}

func drain(body io.ReadCloser) ([]byte, error) {
	defer body.Close()
	return io.ReadAll(body)
}

func replay(body []byte) io.ReadCloser { return io.NopCloser(bytes.NewReader(body)) }

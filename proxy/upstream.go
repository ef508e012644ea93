package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/internal/wire/sse"
)

// maxReply bounds a reply that is not streamed.
const maxReply = 256 << 20

// The values of X-Stateproxy-Call.
const (
	callFold   = "fold"
	callRepair = "repair"
	callRecall = "recall"
	callRetry  = "retry"
	callProbe  = "probe"
)

// refusal is an upstream's answer other than success.
type refusal struct {
	response *http.Response
	body     []byte
}

// Error leaves the body out: providers quote prompts and keys in theirs.
func (r *refusal) Error() string { return "the upstream answered " + r.response.Status }

func (r *refusal) malformed() bool {
	return r.response.StatusCode == http.StatusBadRequest || r.response.StatusCode == http.StatusUnprocessableEntity
}

func (r *refusal) object() []byte {
	if object := rawjson.Get(r.body, "error"); rawjson.IsObject(object) && rawjson.Valid(object) {
		// An event's data is one line, and JSON has line breaks only as white space.
		return bytes.ReplaceAll(bytes.ReplaceAll(object, []byte("\n"), nil), []byte("\r"), nil)
	}
	return (&problem{r.response.StatusCode, "upstream_error", r.Error()}).object()
}

var (
	errEndedEarly    = errors.New("the reply was cut short")
	errReportedFault = errors.New("the upstream reported an error in its reply")
)

func isStream(response *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream")
}

// newRequest addresses the upstream as the caller would have. purpose is empty
// for the agent's own request.
func (p *Proxy) newRequest(ctx context.Context, c *caller, method, path, purpose string) *http.Request {
	header := maps.Clone(c.header)
	// Left to itself, the transport asks for gzip alone, and decodes it.
	delete(header, "Accept-Encoding")
	if purpose != "" {
		header.Set(headerCall, purpose)
		// It names the agent's request, and would get that one's answer again.
		delete(header, "Idempotency-Key")
	}
	p.propagate(ctx, header)
	request := http.Request{Method: method, URL: c.route.target(path, c.query), Header: header}
	return request.WithContext(ctx)
}

// dropBodyHeaders removes those that describe the agent's own bytes.
func dropBodyHeaders(request *http.Request) {
	for _, name := range []string{"Content-Encoding", "Content-Md5", "Content-Digest"} {
		delete(request.Header, name)
	}
}

// roundTrip returns a successful response, or an error that may be a *refusal.
func (p *Proxy) roundTrip(request *http.Request) (*http.Response, error) {
	response, err := p.config.Transport.RoundTrip(request)
	if err != nil || response.StatusCode == http.StatusOK {
		return response, err
	}
	body, err := readReply(response)
	if err != nil {
		return nil, err
	}
	return nil, &refusal{response, body}
}

func readReply(response *http.Response) ([]byte, error) {
	defer func() { _ = response.Body.Close() }()
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(response.ContentLength, 0), 1<<20)+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(response.Body, maxReply+1)); err != nil {
		return nil, err
	}
	if buffer.Len() > maxReply {
		return nil, fmt.Errorf("the reply is larger than %d MiB", maxReply>>20)
	}
	return buffer.Bytes(), nil
}

// pump gives a response to the relay, and closes it. Each step of the relay
// runs inside batch, after which the caller may send what has been written.
func pump(response *http.Response, relay wire.Relay, batch func(step func()) error) error {
	status := wire.Streaming
	var err error
	if isStream(response) {
		reader := sse.NewReader(response.Body)
		step := func() {
			for event, ok := reader.Next(); ok && status < wire.Ended; event, ok = reader.Next() {
				status = relay.Event(event)
			}
		}
		for err == nil && status < wire.Ended {
			err = reader.Fill()
			if sendErr := batch(step); sendErr != nil {
				err = sendErr
			}
		}
		closeStream(response.Body, err == nil && status == wire.Ended)
	} else {
		var body []byte
		if body, err = readReply(response); err == nil {
			err = batch(func() { status = relay.Whole(body) })
		}
	}
	switch {
	case status == wire.Failed:
		return errReportedFault
	case status == wire.Ended || status == wire.Finished && errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, io.EOF):
		return errEndedEarly
	}
	return err
}

// closeStream reads a finished stream to its end, so that the connection can be
// used again, but does not wait long on a server that leaves it open.
func closeStream(body io.ReadCloser, drain bool) {
	if drain {
		timer := time.AfterFunc(50*time.Millisecond, func() { _ = body.Close() })
		_, _ = io.CopyN(io.Discard, body, 4096)
		timer.Stop()
	}
	_ = body.Close()
}

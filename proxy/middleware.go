package proxy

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
)

// Wrap returns a Proxy whose upstream is next, for use as middleware in front
// of a gateway's own handler. next sees the paths that the Proxy was called
// with. config.Transport is not used.
func Wrap(next http.Handler, config Config) (*Proxy, error) {
	config.Upstream, config.Transport = cmp.Or(config.Upstream, "http://next.invalid/v1"), handlerTransport{next, cmp.Or(config.Logger, slog.Default())}
	return New(config)
}

// handlerTransport calls a handler in place of a server, and keeps its streaming.
type handlerTransport struct {
	next http.Handler
	log  *slog.Logger
}

func (t handlerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(request.Context())
	served := request.Clone(ctx)
	served.RequestURI, served.Host = request.URL.RequestURI(), request.URL.Host
	if served.Body == nil {
		served.Body = http.NoBody
	}
	reader, writer := io.Pipe()
	w := &pipeResponse{header: http.Header{}, body: writer, started: make(chan *http.Response, 1)}
	failed := make(chan error, 1)
	context.AfterFunc(ctx, func() { _ = writer.CloseWithError(ctx.Err()) })
	go func() {
		defer cancel()
		defer func() {
			_ = served.Body.Close()
			var err error
			if fault := recover(); fault != nil {
				err = fmt.Errorf("the handler failed: %v", fault)
				if fault != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so
					t.log.Error("the wrapped handler panicked", "panic", fault, "stack", string(debug.Stack()))
				}
			}
			if err != nil && !w.sent {
				failed <- err
			} else {
				w.WriteHeader(http.StatusOK)
			}
			_ = writer.CloseWithError(err)
		}()
		t.next.ServeHTTP(w, served)
	}()
	select {
	case response := <-w.started:
		response.Body, response.Request = reader, request
		return response, nil
	case err := <-failed:
		return nil, err
	case <-request.Context().Done():
		return nil, request.Context().Err()
	}
}

type pipeResponse struct {
	header  http.Header
	body    io.Writer
	started chan *http.Response
	sent    bool
}

func (w *pipeResponse) Header() http.Header { return w.header }

func (w *pipeResponse) WriteHeader(status int) {
	if !w.sent && status >= http.StatusOK {
		w.sent = true
		w.started <- &http.Response{
			StatusCode: status, Status: fmt.Sprintf("%d %s", status, http.StatusText(status)), Header: w.header.Clone(), ContentLength: -1,
		}
	}
}

func (w *pipeResponse) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(p)
}

func (w *pipeResponse) Flush() { w.WriteHeader(http.StatusOK) }

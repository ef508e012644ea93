package proxy

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
)

// problem is an error of the proxy's own, to be given in OpenAI's shape.
type problem struct {
	status        int
	code, message string
}

func (p *problem) Error() string { return p.message }

func badRequest(code, message string) *problem { return &problem{http.StatusBadRequest, code, message} }

func unreachable(err error) *problem {
	// A url.Error quotes the URL, whose query may hold a key.
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return &problem{http.StatusBadGateway, "upstream_unreachable", "No complete answer came from the upstream: " + err.Error()}
}

func (p *problem) object() []byte {
	kind := "invalid_request_error"
	if p.status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	object := rawjson.Strings("message", "stateproxy: "+p.message, "type", kind)
	return rawjson.SetText(rawjson.Set(object, "param", []byte("null")), "code", p.code)
}

func (p *problem) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if p.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(p.status)
	_, _ = w.Write(append(rawjson.Set(nil, "error", p.object()), '\n'))
}

package proxy

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/step/lineage"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/internal/wire/chat"
	"github.com/stateproxy/stateproxy/internal/wire/responses"
)

// protocolFor goes by a path's end, since Azure and gateways put their own parts in front.
func protocolFor(path string) wire.Protocol {
	switch path = strings.TrimSuffix(path, "/"); {
	case strings.HasSuffix(path, "/chat/completions"):
		return chat.Protocol{}
	case strings.HasSuffix(path, "/responses"):
		return responses.Protocol{}
	}
	return nil
}

func (p *Proxy) handle(w http.ResponseWriter, r *http.Request) {
	if fault := p.dispatch(w, r); fault != nil {
		p.log.Warn("refused a request: "+fault.code, "status", fault.status, "detail", fault.message)
		fault.write(w)
	}
}

func (p *Proxy) dispatch(w http.ResponseWriter, r *http.Request) *problem {
	start := time.Now()
	c, fault := p.identify(r)
	if fault != nil {
		return fault
	}
	protocol := protocolFor(c.path)
	switch {
	case protocol != nil && strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		// Only this status makes Codex fall back to HTTP at once.
		return &problem{http.StatusUpgradeRequired, "websocket_unsupported", "WebSockets are not supported. Send the request over HTTP."}
	case r.ContentLength > p.config.MaxBody:
		return p.tooLarge()
	case protocol == nil || r.Method != http.MethodPost:
		r.Body = http.MaxBytesReader(w, r.Body, p.config.MaxBody)
		p.forward(w, r, c, reasonOtherPath, func(int) {})
		return nil
	}
	sent, fault := p.readBody(w, r)
	if fault != nil {
		return fault
	}
	defer sent.release()

	plain, err := p.decode(sent, r.Header.Get("Content-Encoding"))
	var request *wire.Request
	if err == nil {
		defer plain.release()
		request, err = wire.Parse(protocol, plain.bytes, p.memo, c.tenant)
	}
	if fault, ok := errors.AsType[*problem](err); ok {
		return fault
	}
	switch {
	case errors.Is(err, rawjson.ErrTooDeep) || errors.Is(err, wire.ErrTooManyMessages):
		return badRequest("request_too_complex", err.Error()+".")
	case err != nil:
		p.forwardUnread(w, r, c, sent, reasonUnreadable, "")
	case request.MultipleChoices:
		p.forwardUnread(w, r, c, sent, reasonMultipleChoices, request.Model)
	case request.Deferred:
		p.forwardUnread(w, r, c, sent, reasonBackground, request.Model)
	default:
		p.newTurn(w, c, request, sent, plain, start).run(r.Context())
	}
	return nil
}

// forwardUnread passes on a model call whose reply the proxy does not read, and
// counts it as a step with no tokens.
func (p *Proxy) forwardUnread(w http.ResponseWriter, r *http.Request, c *caller, sent *body, why reason, model string) {
	row := baseline.Call{
		Session: cmp.Or(c.name, c.conversation, lineage.NewSessionID()), Time: time.Now(), Kind: baseline.KindAgent, Route: c.route.name,
		Model: modelLabel(model), Skill: c.skill.Name, Mode: string(c.mode), Reason: string(why), Estimated: true,
	}
	w.Header().Set(headerSession, row.Session)
	r.Body, r.ContentLength, r.TransferEncoding = sent.open(sent.bytes), int64(len(sent.bytes)), nil
	defer func() { _ = r.Body.Close() }()
	p.forward(w, r, c, why, func(status int) {
		row.Status, row.Failed, row.LatencyMS = status, status == 0, millisecondsSince(row.Time)
		p.books.add(row)
		p.log.Info("passed through: "+why.words(), "session", row.Session, "status", status)
	})
}

// forward is a plain reverse proxy. answered gets the upstream's status, or 0.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, c *caller, why reason, answered func(status int)) {
	w.Header().Set(headerAction, why.action())
	forwarder := httputil.ReverseProxy{
		Transport: p.config.Transport,
		ErrorLog:  slog.NewLogLogger(p.log.Handler(), slog.LevelDebug),
		Rewrite: func(pr *httputil.ProxyRequest) {
			for _, name := range []string{"Connection", "Upgrade"} {
				if values := pr.Out.Header[name]; values != nil {
					c.header[name] = values
				}
			}
			pr.Out.URL, pr.Out.Host, pr.Out.Header = c.route.target(c.path, c.query), "", c.header
			// An escaped slash, as in the name of a model, has to stay escaped.
			if escaped := r.URL.RawPath; escaped != "" && r.URL.Path == c.path {
				pr.Out.URL.RawPath = c.route.target(escaped, "").Path
			}
		},
		ModifyResponse: func(response *http.Response) error {
			answered(response.StatusCode)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			answered(0)
			if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
				p.tooLarge().write(w)
				return
			}
			unreachable(err).write(w)
		},
	}
	forwarder.ServeHTTP(w, r)
}

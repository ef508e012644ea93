// Package chain is how 'stateproxy run' leaves its requests to a proxy that is
// already running, and afterwards gives it the outcome and gets the figures.
package chain

import (
	"context"
	"net/http"
	"net/url"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/session"
)

const (
	// HeaderRun carries a run's secret token, which alone gives access to that run's rows.
	HeaderRun = "X-Stateproxy-Run"
	// Path follows a proxy's base URL. Any request shows that it is one, and a POST ends a run.
	Path = "/stateproxy/run"
)

// Mark is the form of a token that rows hold, and is empty if the token is.
func Mark(token string) string {
	if token == "" {
		return ""
	}
	return session.Sum("run", token).String()[:24]
}

// Joiner is a transport that can leave the work to a proxy further on.
type Joiner interface {
	// Join reports whether base is a stateproxy, and if so marks header as the run's.
	Join(ctx context.Context, base *url.URL, header http.Header) bool
}

// End says that a run is over.
type End struct {
	Sessions []string `json:"sessions"`
	Success  bool     `json:"success"`
}

// Summary answers an End.
type Summary struct {
	Sessions []string        `json:"sessions"`
	Totals   baseline.Totals `json:"totals"`
}

package demo

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/stateproxy/stateproxy/internal/server/admin"
	"github.com/stateproxy/stateproxy/internal/server/console"
	"github.com/stateproxy/stateproxy/internal/storage"
)

// Console shows a demo's sessions, which it keeps in memory.
type Console struct {
	// URL opens the two runs side by side.
	URL string

	server  *http.Server
	backend storage.Backend
	failed  chan error
}

// OpenConsole begins to serve, and points the options at its store. It comes
// before the run, so that a busy port is reported before any model is paid.
func OpenConsole(address string, o *Options) (*Console, error) {
	if !admin.IsLoopback(address) {
		return nil, fmt.Errorf("--admin-listen %s: the demo's console has no token, so it listens only on loopback, as in 127.0.0.1:8485", address)
	}
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; give --admin-listen a free HOST:PORT", err)
	}
	backend, err := storage.Open("memory", storage.DefaultTTL)
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	o.Store, o.Ledger = backend, backend
	notice := "Demo data: a simulated warehouse."
	if o.Upstream == "" {
		notice = "Demo data: a simulated warehouse and a scripted model with no prompt cache. These are not a real model's results. The failures in demo-trouble are staged."
	}
	handler := admin.Handler(admin.Options{Store: backend, Ledger: backend, Console: console.Handler(), Notice: notice})
	c := &Console{
		URL:    "http://" + socket.Addr().String() + "/#/compare?a=demo-off&b=demo-step",
		server: &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}, backend: backend, failed: make(chan error, 1),
	}
	go func() { c.failed <- c.server.Serve(socket) }()
	return c, nil
}

// Wait returns when ctx ends, or with the error that stopped the console.
func (c *Console) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-c.failed:
		return err
	}
}

// Close drops the sessions.
func (c *Console) Close() { _, _ = c.server.Close(), c.backend.Close() }

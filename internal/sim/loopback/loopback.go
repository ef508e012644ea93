// Package loopback serves the parts of a simulation to each other over real HTTP.
package loopback

import (
	"fmt"
	"net"
	"net/http"
	"time"
)

// Serve listens on a free port. The server's Addr is the address that it got.
func Serve(handler http.Handler) (*http.Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("cannot listen on the loopback address: %w", err)
	}
	server := &http.Server{Addr: listener.Addr().String(), Handler: handler, ReadHeaderTimeout: time.Minute}
	// If serving fails, so do the requests, and they report it.
	go func() { _ = server.Serve(listener) }()
	return server, nil
}

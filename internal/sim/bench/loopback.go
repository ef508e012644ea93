package bench

import (
	"fmt"
	"net"
	"net/http"
	"time"
)

// loopback is the servers of one trial.
type loopback []*http.Server

// serve returns the handler's base URL, on a free port.
func (l *loopback) serve(handler http.Handler) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("the bench needs a port on the loopback address: %w", err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	*l = append(*l, server)
	// If serving fails, so do the requests, and they report it.
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String() + "/v1", nil
}

func (l *loopback) close() {
	for _, server := range *l {
		_ = server.Close()
	}
}

package server

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// spareConn treats a connection that has yet to carry a request as idle.
//
// Clients' pools and load balancers dial ahead and keep the spares. net/http
// starts the first request's header time at the accept, so it would close a
// spare long before its owner expects that, and lose a request sent just then.
// Here that time starts with the first byte, as it does for later requests.
type spareConn struct {
	// net/http looks for CloseWrite and ReadFrom, which net.Conn would hide.
	*net.TCPConn
	used atomic.Bool
	// allowance is the time that the next byte starts, if it is above zero.
	allowance atomic.Int64
}

// SetReadDeadline is called once for the TLS handshake and once for the
// headers, and a spare may wait before either.
func (c *spareConn) SetReadDeadline(deadline time.Time) error {
	var allowance time.Duration
	if !c.used.Load() {
		allowance = time.Until(deadline)
	}
	if c.allowance.Store(int64(allowance)); allowance > 0 {
		deadline = time.Now().Add(idleTimeout)
	}
	return c.TCPConn.SetReadDeadline(deadline)
}

// SetWriteDeadline keeps the TLS handshake's deadline, which also counts from
// the accept, from passing while a spare waits.
func (c *spareConn) SetWriteDeadline(deadline time.Time) error {
	if !c.used.Load() && time.Until(deadline) > 0 {
		deadline = deadline.Add(idleTimeout)
	}
	return c.TCPConn.SetWriteDeadline(deadline)
}

func (c *spareConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if n > 0 {
		if allowance := time.Duration(c.allowance.Swap(0)); allowance > 0 {
			// This fails only on a closed connection, which the next read reports.
			_ = c.TCPConn.SetReadDeadline(time.Now().Add(allowance))
		}
	}
	return n, err
}

// markUsed is the http.Server's ConnState.
func markUsed(conn net.Conn, state http.ConnState) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if spare, ok := conn.(*spareConn); ok && state == http.StateActive {
		spare.used.Store(true)
	}
}

type spareListener struct{ net.Listener }

func (l spareListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		return &spareConn{TCPConn: tcp}, nil
	}
	return conn, err
}

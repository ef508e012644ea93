//go:build unix

package redistest

import "syscall"

// Pause stops the server with its sockets open, as a stalled host would.
func (s *Server) Pause() { s.signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (s *Server) Resume() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(signal syscall.Signal) {
	s.t.Helper()
	if s.process == nil {
		s.t.Fatal("redis-server is not running")
	}
	if err := s.process.Signal(signal); err != nil {
		s.t.Fatal(err)
	}
}

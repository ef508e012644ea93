// Package redistest runs real Redis servers on loopback for the length of a
// test. A missing redis-server fails the test; nothing is skipped.
package redistest

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// Server is one redis-server process.
type Server struct {
	// URL is the server's address as a store takes it, and Addr is HOST:PORT.
	URL, Addr string

	t       testing.TB
	dir     string
	args    []string
	options goredis.Options
	process *os.Process
	exited  chan struct{}
}

func init() { logging.Disable() }

// Start runs a standalone server that saves nothing. args are further
// settings, such as "--maxmemory", "2mb" or "--appendonly", "yes".
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	return start(t, "", nil, args...)
}

// start writes config to a file, which Sentinel needs.
func start(t testing.TB, config string, secure *security, args ...string) *Server {
	t.Helper()
	s := &Server{t: t, dir: t.TempDir()}
	t.Cleanup(s.Kill)
	// Another process may take the port between our choosing it and Redis's bind.
	for range 5 {
		port := freePort(t)
		s.Addr = net.JoinHostPort("127.0.0.1", port)
		s.URL = secure.url(s.Addr, nil)
		s.options = goredis.Options{Addr: s.Addr, Protocol: 2, MaxRetries: -1, DialerRetries: 1, DialerRetryTimeout: time.Millisecond}
		listen := "port " + port
		if secure != nil {
			listen = "port 0\ntls-port " + port + "\n" + secure.config
			s.options.TLSConfig, s.options.Password = secure.client, secure.adminPassword
		}
		config := "bind 127.0.0.1\nlogfile redis.log\n" + listen + "\n" + strings.ReplaceAll(config, "$BUS", freePort(t)) + "\n"
		s.args = append([]string{writeFile(t, s.dir, "redis.conf", []byte(config))}, args...)
		if !strings.Contains(config, "sentinel ") {
			s.args = append(s.args, "--save", "")
			if secure != nil {
				s.args = append(s.args, strings.Fields("--user stateproxy on >"+Password+" "+ACL)...)
			}
		}
		if s.launch() {
			return s
		}
	}
	s.fail()
	return nil
}

// launch reports whether the server came up.
func (s *Server) launch() bool {
	s.t.Helper()
	cmd := exec.Command(binary(s.t), s.args...)
	cmd.Dir = s.dir
	output, err := os.OpenFile(filepath.Join(s.dir, "redis.log"), os.O_CREATE|os.O_WRONLY|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		s.t.Fatal(err)
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	up := false
	// Its own log, unlike a ping, cannot be answered by another test's server.
	Eventually(s.t, "redis-server to start", func() bool {
		select {
		case <-exited:
			return true
		default:
			log := s.log()
			up = strings.Contains(log, "Ready to accept connections") || strings.Contains(log, "+monitor")
			return up
		}
	})
	return up
}

func (s *Server) log() string {
	log, _ := os.ReadFile(filepath.Join(s.dir, "redis.log"))
	return string(log)
}

func (s *Server) fail() {
	s.t.Helper()
	s.t.Fatalf("redis-server did not start:\n%s", s.log())
}

// Kill ends the server at once, as a crash would.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill()
		<-s.exited
		s.process = nil
	}
}

// Restart kills the server if it runs, and starts it on the same port. It
// comes back empty unless it was started with "--appendonly", "yes".
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	if !s.launch() {
		s.fail()
	}
}

// Do runs one command, such as FLUSHALL or CONFIG SET, and returns its reply.
func (s *Server) Do(args ...any) any {
	s.t.Helper()
	reply, err := s.try(args...)
	if err != nil {
		s.t.Fatalf("redis %v: %v", args[0], err)
	}
	return reply
}

func (s *Server) try(args ...any) (any, error) {
	options := s.options
	client := goredis.NewClient(&options)
	defer client.Close()
	return client.Do(context.Background(), args...).Result()
}

// says reports whether the reply to a command is text that holds want.
func (s *Server) says(want string, args ...any) bool {
	reply, _ := s.try(args...)
	text, _ := reply.(string)
	return strings.Contains(text, want)
}

func (s *Server) port() string {
	_, port, _ := net.SplitHostPort(s.Addr)
	return port
}

// Eventually waits up to a minute for done to hold.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func freePort(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func writeFile(t testing.TB, dir, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// startDir is the package's folder, whatever a test changes to later.
var startDir, _ = os.Getwd()

func binary(t testing.TB) string {
	t.Helper()
	if path, err := exec.LookPath("redis-server"); err == nil {
		return path
	}
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if path, err := exec.LookPath(filepath.Join(dir, ".tools", "bin", "redis-server")); err == nil {
			return path
		}
	}
	t.Fatal("redis-server is neither on PATH nor in .tools/bin; `make test` installs it")
	return ""
}

// SnapshotPath is the file that SAVE writes and that Restart loads.
func (s *Server) SnapshotPath() string { return filepath.Join(s.dir, "dump.rdb") }

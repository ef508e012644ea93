package e2e

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stateproxy/stateproxy/e2e/internal/program"
)

const dummyKey = "sk-dummy-key"

// server is a running `stateproxy serve`.
type server struct{ origin, admin string }

// serve starts the proxy in front of a scripted upstream.
func serve(t *testing.T, upstream http.Handler, flags ...string) server {
	t.Helper()
	return serveURL(t, listen(t, upstream)+"/v1", flags...)
}

func serveURL(t *testing.T, upstream string, flags ...string) server {
	t.Helper()
	binary := program.Path(t)
	address, admin := freeAddress(t), freeAddress(t)
	cmd := exec.Command(binary, append([]string{"serve", "--upstream", upstream, "--listen", address, "--admin-listen", admin}, flags...)...)
	cmd.Env = []string{"HOME=" + t.TempDir()} // The default store goes there.
	start(t, cmd, "http://"+address+"/readyz", 30*time.Second)
	return server{"http://" + address, "http://" + admin}
}

// start runs a server until the test ends, and waits for its ready URL.
func start(t *testing.T, cmd *exec.Cmd, readyURL string, patience time.Duration) {
	t.Helper()
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &log, &log
	must(t, cmd.Start())
	running, exited := context.WithCancelCause(context.Background())
	go func() { exited(cmd.Wait()) }()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have exited already.
		<-running.Done()
		if t.Failed() {
			t.Logf("%s logged:\n%s", filepath.Base(cmd.Path), tail(log.String()))
		}
	})
	for deadline := time.Now().Add(patience); running.Err() == nil && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if response, err := http.Get(readyURL); err == nil {
			response.Body.Close()
			if response.StatusCode == http.StatusOK {
				return
			}
		}
	}
	t.Fatalf("%s did not become ready: %v", cmd, context.Cause(running))
}

// chat posts a request, and returns the reply and its X-Stateproxy-Action.
func (s server) chat(t *testing.T, body string) (gjson.Result, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.origin+"/v1/chat/completions", strings.NewReader(body))
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+dummyKey)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	must(t, err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("status %d: %s", response.StatusCode, reply)
	}
	return gjson.ParseBytes(reply), response.Header.Get("X-Stateproxy-Action")
}

func listen(t *testing.T, handler http.Handler) string {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.URL
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tail(text string) string { return text[max(len(text)-3000, 0):] }

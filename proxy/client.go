package proxy

import (
	"bytes"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/stateproxy/stateproxy/internal/wire"
)

const (
	// keepAliveInterval is well below the 240 s after which agents give up on a silent stream.
	keepAliveInterval = 10 * time.Second
	// statusPatience is how long a stream's status may wait on the proxy's own calls.
	statusPatience = time.Minute
	// writeTimeout ends a reply to a client that has stopped reading.
	writeTimeout = 2 * time.Minute
)

// client writes the reply to the agent. The lock, which also guards relay and
// out, is shared with the timer that keeps a held stream alive.
type client struct {
	mu    sync.Mutex
	w     http.ResponseWriter
	relay wire.Relay
	out   bytes.Buffer

	// upstream is the answer whose status and headers the agent will get.
	upstream        *http.Response
	session, action string
	// started is set once the status has been sent.
	started  bool
	deadline time.Time

	timer *time.Timer
	began time.Time
	// working is set while the proxy makes calls of its own, and held once it
	// has kept something back since the agent last heard of the reply.
	working, held, finished bool
	// delayed is set once the proxy's own work has made the agent wait.
	delayed bool
}

func (c *client) label(session string, why reason) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.session, c.action = session, why.action()
}

// keepAlive starts the timer. A stream that the proxy only passes on has none,
// and a silent upstream is never disguised as a live one.
func (c *client) keepAlive() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer == nil {
		c.timer = time.AfterFunc(keepAliveInterval, c.tick)
	}
}

func (c *client) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished {
		return
	}
	streaming := c.started || c.upstream != nil && isStream(c.upstream)
	if streaming && (c.working || c.held) || !streaming && c.delayed && time.Since(c.began) >= statusPatience {
		c.relay.KeepAlive()
		_ = c.flush() // the handler meets the same error at its next write
	}
	c.timer.Reset(keepAliveInterval)
}

// work marks the start or the end of calls of the proxy's own.
func (c *client) work(working bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.working, c.delayed = working, true
}

// quiet stops the timer for good. After it, the handler alone uses c.
func (c *client) quiet() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished = true; c.timer != nil {
		c.timer.Stop()
	}
}

func (c *client) start(status int) {
	header := c.w.Header()
	if c.upstream != nil {
		copyEndToEnd(header, c.upstream.Header)
	} else if status == http.StatusOK {
		header.Set("Content-Type", "text/event-stream")
	}
	if header["Content-Type"] == nil {
		header["Content-Type"] = nil // or net/http guesses one
	}
	c.setLabels()
	c.w.WriteHeader(status)
	c.started = true
}

func (c *client) setLabels() {
	c.w.Header().Set(headerSession, c.session)
	c.w.Header().Set(headerAction, c.action)
}

// flush sends what the relay has written. The caller holds the lock.
func (c *client) flush() error {
	if !c.started {
		c.start(http.StatusOK)
	}
	// A comment does not reset every agent's timer.
	c.held = c.held && bytes.HasPrefix(c.out.Bytes(), []byte(":"))
	control := http.NewResponseController(c.w)
	if now := time.Now(); c.deadline.Sub(now) < writeTimeout/2 {
		c.deadline = now.Add(writeTimeout)
		_ = control.SetWriteDeadline(c.deadline)
	}
	if _, err := c.out.WriteTo(c.w); err != nil {
		return err
	}
	_ = control.Flush() // a writer that cannot flush still delivers at the end
	return nil
}

// finish sends the end of a reply: the rest of a stream, or a whole body.
func (c *client) finish() {
	c.quiet()
	if !c.started && !isStream(c.upstream) {
		c.w.Header().Set("Content-Length", strconv.Itoa(c.out.Len()))
		c.start(c.upstream.StatusCode)
	}
	_ = c.flush() // there is nobody left to tell
}

// relayError gives the agent an upstream's error as it came. If a stream has
// begun, it can only be an event.
func (c *client) relayError(refusal *refusal) {
	if c.quiet(); c.started {
		c.relay.Fail(refusal.object())
	} else {
		c.upstream = refusal.response
		c.out.Reset()
		c.out.Write(refusal.body)
		c.start(refusal.response.StatusCode)
	}
	_ = c.flush()
}

func (c *client) fail(p *problem) {
	if c.quiet(); c.started {
		c.relay.Fail(p.object())
		_ = c.flush()
		return
	}
	c.setLabels()
	p.write(c.w)
}

// close clears the write deadline, which would outlast this request on its connection.
func (c *client) close() {
	if c.quiet(); !c.deadline.IsZero() {
		_ = http.NewResponseController(c.w).SetWriteDeadline(time.Time{})
	}
}

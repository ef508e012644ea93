// Package downstream writes the reply to the agent, and keeps a held stream alive.
package downstream

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/step/upstream"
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

// The headers that the proxy adds to a reply.
const (
	HeaderSession = "X-Stateproxy-Session"
	HeaderAction  = "X-Stateproxy-Action"
)

// Writer writes the reply to the agent. The lock, which also guards relay and
// out, is shared with the timer that keeps a held stream alive.
type Writer struct {
	mu       sync.Mutex
	w        http.ResponseWriter
	protocol wire.Protocol
	relay    wire.Relay
	out      bytes.Buffer

	// response is the answer whose status and headers the agent will get.
	response        *http.Response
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

// New returns a Writer that must be closed.
func New(w http.ResponseWriter, protocol wire.Protocol, began time.Time) *Writer {
	c := &Writer{w: w, protocol: protocol, began: began}
	c.relay = protocol.NewRelay(&c.out)
	return c
}

// Label sets the proxy's headers, which go out with the status.
func (c *Writer) Label(session, action string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.session, c.action = session, action
}

// Working marks calls of the proxy's own, until done is called. Meanwhile an
// agent that asked for a stream is kept from timing out.
func (c *Writer) Working(streamed bool) (done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.working, c.delayed = true, true
	if streamed {
		c.keepAlive()
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.working = false
	}
}

// Relay passes on all of a response but its end, closes it, and returns what it said.
func (c *Writer) Relay(response *http.Response, options wire.RelayOptions) (wire.Reply, error) {
	streamed := upstream.IsStream(response)
	if err := c.begin(response, options, streamed); err != nil {
		_ = response.Body.Close()
		return wire.Reply{}, err
	}
	err := upstream.Pump(response, c.relay, func(step func()) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		step()
		c.held = true
		if !streamed || c.out.Len() == 0 {
			return nil
		}
		return c.flush()
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	// A body that was cut short cannot be cleaned, and may hold a patch.
	if errors.Is(err, upstream.ErrReportedFault) && !streamed && options.NewFilter != nil && !rawjson.Valid(c.out.Bytes()) {
		c.out.Reset()
		err = upstream.ErrEndedEarly
	}
	if err != nil {
		return wire.Reply{}, err
	}
	return c.relay.Reply(), nil
}

// Pass sends all of a response as it comes, unread, and closes it.
func (c *Writer) Pass(response *http.Response) error {
	defer func() { _ = response.Body.Close() }()
	c.quiet()
	if c.response = response; !c.started {
		c.start(response.StatusCode)
	}
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := response.Body.Read(buffer)
		c.out.Write(buffer[:n])
		if err := c.flush(); err != nil || errors.Is(readErr, io.EOF) {
			return err
		}
		if readErr != nil {
			return readErr
		}
	}
}

func (c *Writer) begin(response *http.Response, options wire.RelayOptions, streamed bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if streamed && options.NewFilter != nil {
		c.keepAlive()
	}
	c.response = response
	c.relay.Begin(options)
	switch {
	case c.started && !streamed:
		return errors.New("it did not answer a streamed request with a stream")
	case streamed && !options.HoldAll:
		return c.flush()
	}
	return nil
}

// Seal makes the end of the reply ready, and sends none of it: the timer has
// stopped, so only Release can. It returns the forms in which the agent may echo the reply.
func (c *Writer) Seal(delivery wire.Delivery) [][]compactor.Content {
	c.quiet()
	return c.relay.Release(delivery)
}

// Release sends the end of a reply: the rest of a stream, or a whole body.
func (c *Writer) Release() {
	c.quiet()
	if !c.started && !upstream.IsStream(c.response) {
		c.w.Header().Set("Content-Length", strconv.Itoa(c.out.Len()))
		c.start(c.response.StatusCode)
	}
	_ = c.flush() // there is nobody left to tell
}

// Answered reports whether the upstream has begun a reply.
func (c *Writer) Answered() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.response != nil
}

// Fail gives the agent an error, an upstream's as it came. Once a stream has
// begun, it can only be an event.
func (c *Writer) Fail(err error) {
	c.quiet()
	refusal, isRefusal := errors.AsType[*upstream.Refusal](err)
	problem, isProblem := errors.AsType[*wire.Problem](err)
	if !isProblem {
		problem = upstream.Unreachable(err)
	}
	switch {
	case isRefusal && c.started:
		c.relay.Fail(refusal.Event(c.protocol))
	case isRefusal:
		c.response = refusal.Response
		c.out.Reset()
		c.out.Write(refusal.Body)
		c.start(refusal.Response.StatusCode)
	case errors.Is(err, upstream.ErrReportedFault):
		c.Release()
		return
	case !c.started:
		c.setLabels()
		problem.Write(c.w, c.protocol)
		return
	case isProblem || errors.Is(err, upstream.ErrEndedEarly):
		c.relay.Fail(c.protocol.ErrorBody(problem))
	default:
		// Agents retry a broken connection more readily than an error event.
		panic(http.ErrAbortHandler)
	}
	_ = c.flush()
}

// Close clears the write deadline, which would outlast this request on its connection.
func (c *Writer) Close() {
	c.quiet()
	if !c.deadline.IsZero() {
		_ = http.NewResponseController(c.w).SetWriteDeadline(time.Time{})
	}
}

// keepAlive starts the timer. A stream that the proxy only passes on has none,
// and a silent upstream is never disguised as a live one. The caller holds the lock.
func (c *Writer) keepAlive() {
	if c.timer == nil {
		c.timer = time.AfterFunc(keepAliveInterval, c.tick)
	}
}

func (c *Writer) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished {
		return
	}
	streaming := c.started || c.response != nil && upstream.IsStream(c.response)
	if streaming && (c.working || c.held) || !streaming && c.delayed && time.Since(c.began) >= statusPatience {
		c.relay.KeepAlive()
		_ = c.flush() // the handler meets the same error at its next write
	}
	c.timer.Reset(keepAliveInterval)
}

// quiet stops the timer for good. After it, the handler alone uses c.
func (c *Writer) quiet() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finished = true
	if c.timer != nil {
		c.timer.Stop()
	}
}

func (c *Writer) start(status int) {
	header := c.w.Header()
	if c.response != nil {
		upstream.CopyEndToEnd(header, c.response.Header)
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

func (c *Writer) setLabels() {
	c.w.Header().Set(HeaderSession, c.session)
	c.w.Header().Set(HeaderAction, c.action)
}

// flush sends what the relay has written. The caller holds the lock.
func (c *Writer) flush() error {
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

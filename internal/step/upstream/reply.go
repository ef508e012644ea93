package upstream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/internal/wire/sse"
)

// maxReply bounds a reply that is not streamed.
const maxReply = 256 << 20

// The ways in which a reply fails after a status of success.
var (
	ErrEndedEarly    = errors.New("the reply was cut short")
	ErrReportedFault = errors.New("the upstream reported an error in its reply")
)

// IsStream reports whether a response is a stream of events.
func IsStream(response *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream")
}

// ReadWhole reads a reply that nobody is waiting to see, and closes it.
func ReadWhole(response *http.Response, protocol wire.Protocol) (wire.Reply, error) {
	var unseen bytes.Buffer
	relay := protocol.NewRelay(&unseen)
	relay.Begin(wire.RelayOptions{})
	err := Pump(response, relay, func(step func()) error {
		step()
		unseen.Reset()
		return nil
	})
	switch {
	case err == nil:
		return relay.Reply(), nil
	case StatusOf(err) == 0:
		return wire.Reply{}, fmt.Errorf("%w: %w", ErrEndedEarly, err)
	}
	return wire.Reply{}, err
}

// ReadBody reads a reply's bytes, and closes it.
func ReadBody(response *http.Response) ([]byte, error) { return readAll(response) }

func readAll(response *http.Response) ([]byte, error) {
	defer func() { _ = response.Body.Close() }()
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(response.ContentLength, 0), 1<<20)+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(response.Body, maxReply+1)); err != nil {
		return nil, err
	}
	if buffer.Len() > maxReply {
		return nil, fmt.Errorf("the reply is larger than %d MiB", maxReply>>20)
	}
	return buffer.Bytes(), nil
}

// Pump gives a response to the relay, and closes it. Each step of the relay
// runs inside batch, after which the caller may send what has been written.
func Pump(response *http.Response, relay wire.Relay, batch func(step func()) error) error {
	status := wire.Streaming
	var err error
	if IsStream(response) {
		reader := sse.NewReader(response.Body)
		step := func() {
			for event, ok := reader.Next(); ok && status < wire.Ended; event, ok = reader.Next() {
				status = relay.Event(event)
			}
		}
		for err == nil && status < wire.Ended {
			err = reader.Fill()
			if sendErr := batch(step); sendErr != nil {
				err = sendErr
			}
		}
		closeStream(response.Body, err == nil && status == wire.Ended)
	} else {
		var body []byte
		if body, err = readAll(response); err == nil {
			err = batch(func() { status = relay.Whole(body) })
		}
	}
	switch {
	case status == wire.Failed:
		return ErrReportedFault
	case status == wire.Ended || status == wire.Finished && errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, io.EOF):
		return ErrEndedEarly
	}
	return err
}

// closeStream reads a finished stream to its end, so that the connection can be
// used again, but does not wait long on a server that leaves it open.
func closeStream(body io.ReadCloser, drain bool) {
	if drain {
		timer := time.AfterFunc(50*time.Millisecond, func() { _ = body.Close() })
		_, _ = io.CopyN(io.Discard, body, 4096)
		timer.Stop()
	}
	_ = body.Close()
}

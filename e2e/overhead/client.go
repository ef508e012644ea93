//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

const dummyKey = "sk-overhead-benchmark"

// outcome is one request as the agent saw it. The tests' agent is not used here:
// it would build and parse JSON on the cores that are being measured.
type outcome struct {
	bytes int
	// took ends with the reply or, in a stream, with its first text.
	took      time.Duration
	compacted bool
	// held says that a text delta did not arrive until another was sent.
	held bool
}

func (in *instance) post(body []byte) (*http.Response, outcome, error) {
	request, err := http.NewRequest(http.MethodPost, "http://"+in.address+in.protocol().path(), bytes.NewReader(body))
	if err != nil {
		return nil, outcome{}, err
	}
	key := dummyKey
	if in.mode != "" {
		key += "-" + in.name // tells the upstream whose fold it is answering
	}
	request.Header.Set("Authorization", "Bearer "+key)
	request.Header.Set("Content-Type", "application/json")
	for name, value := range in.headers {
		request.Header.Set(name, value)
	}
	response, err := in.client.Do(request)
	if err != nil {
		return nil, outcome{}, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(response.Body, kb))
		return nil, outcome{}, fmt.Errorf("status %d: %q", response.StatusCode, text)
	}
	return response, outcome{bytes: len(body), compacted: response.Header.Get("X-Stateproxy-Action") == "compacted"}, nil
}

// ask takes c one step further, with a reply that is not streamed.
func (in *instance) ask(c *conversation) (outcome, error) {
	body := c.body(in.model(), false)
	began := time.Now()
	response, o, err := in.post(body)
	if err != nil {
		return o, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	o.took = time.Since(began)
	reply, valid := in.protocol().readWhole(text)
	if err != nil || !valid || bytes.Contains(text, []byte("state_patch")) {
		return o, errors.Join(err, fmt.Errorf("unexpected reply %q", text))
	}
	return o, c.extend(reply)
}

// stream sends body, and calls onText with the length of the text whenever that grows.
func (in *instance) stream(body []byte, onText func(received int)) (message, outcome, error) {
	reply, began := message{Role: "assistant"}, time.Now()
	response, o, err := in.post(body)
	if err != nil {
		return reply, o, err
	}
	defer response.Body.Close()
	lines, ended := bufio.NewScanner(response.Body), false
	for lines.Scan() {
		data, isData := strings.CutPrefix(lines.Text(), "data: ")
		if !isData || ended {
			continue
		}
		var delta message
		if delta, ended, err = in.protocol().readEvent([]byte(data)); err != nil {
			return reply, o, fmt.Errorf("event %q: %w", data, err)
		}
		if reply.add(delta); delta.Content != "" {
			o.took = cmp.Or(o.took, time.Since(began))
			onText(len(reply.Content))
		}
	}
	if !ended || reply.Content == "" {
		return reply, o, errors.Join(lines.Err(), errors.New("the stream lacks its text or its end"))
	}
	return reply, o, nil
}

func (m *message) add(delta message) {
	m.Content += delta.Content
	for _, call := range delta.Calls {
		if call.Index = nil; len(m.Calls) == 0 {
			m.Calls = append(m.Calls, call)
		} else {
			m.Calls[0].Function.Arguments += call.Function.Arguments
		}
	}
}

// heldAfter is how long the upstream waits for a delta to reach the agent.
const heldAfter = time.Second

// askInStep takes the next session one step further, with a stream whose every
// delta is sent only once the one before has arrived. Each so has a read to
// itself, however busy the machine is, and one that is held back is found out.
func (b *bench) askInStep(in *instance, deltas int) (outcome, error) {
	var held atomic.Bool
	arrived := make(chan int, 8*deltas) // room for a byte at a time
	b.upstream.script.Store(&script{deltas: deltas, pace: func(sent int) {
		if held.Load() {
			time.Sleep(time.Millisecond)
			return
		}
		for received, late := 0, time.After(heldAfter); received < sent; {
			select {
			case received = <-arrived:
			case <-late:
				held.Store(true)
				return
			}
		}
	}})
	c := in.workload.next()
	reply, o, err := in.stream(c.body(in.model(), true), func(received int) { arrived <- received })
	if o.held = held.Load(); err != nil {
		return o, err
	}
	return o, c.extend(reply)
}

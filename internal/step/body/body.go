// Package body holds request bodies in pooled buffers, within a budget of bytes.
// BenchmarkRead shows what the pools gain.
package body

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/stateproxy/stateproxy/internal/wire"
)

// bodyTimeout keeps a client that never finishes its request from holding memory.
const bodyTimeout = 2 * time.Minute

// Budget bounds the bodies that are held at once.
type Budget struct {
	MaxBody, MaxInFlight int64

	inFlight atomic.Int64
	// used is set by each body that is read.
	used atomic.Bool
}

// Idle reports whether no body is held, and none was read since the last call.
func (b *Budget) Idle() bool { return !b.used.Swap(false) && b.inFlight.Load() == 0 }

// Body is a request body in a pooled buffer. The handler, the transport and
// any fold each hold a reference, and the last to let go returns the buffer.
type Body struct {
	bytes      []byte
	references atomic.Int32
	budget     *Budget
}

// buffers has a pool for each size class. Classes are a quarter of a power of
// two apart, so a buffer is at most that much larger than its body.
var buffers [4 * 48]sync.Pool

func sizeClass(size int) (class, capacity int) {
	size = max(size, 4096)
	shift := bits.Len(uint(size-1)) - 3
	steps := (size-1)>>shift + 1
	return 4*shift + steps - 5, steps << shift
}

var errBusy = wire.NewProblem(http.StatusServiceUnavailable, "overloaded", "Too many request bytes are in flight. Try again, or raise --max-in-flight.")

// grow moves the body to a buffer of at least size bytes.
func (b *Body) grow(size int) error {
	class, capacity := sizeClass(size)
	if held := b.budget.inFlight.Add(int64(capacity)); held-int64(cap(b.bytes)) > max(b.budget.MaxInFlight, int64(capacity)) {
		b.budget.inFlight.Add(-int64(capacity))
		return errBusy
	}
	buffer, ok := buffers[class].Get().(*[]byte)
	if !ok {
		buffer = new(make([]byte, 0, capacity))
	}
	grown := (*buffer)[:len(b.bytes)]
	copy(grown, b.bytes)
	b.free()
	b.bytes = grown
	return nil
}

func (b *Body) free() {
	if buffer := b.bytes; buffer != nil {
		b.budget.inFlight.Add(-int64(cap(buffer)))
		class, _ := sizeClass(cap(buffer))
		buffers[class].Put(&buffer)
	}
}

// Bytes is valid until Release.
func (b *Body) Bytes() []byte { return b.bytes }

// Retain adds a reference.
func (b *Body) Retain() { b.references.Add(1) }

// Release gives one up.
func (b *Body) Release() {
	if b.references.Add(-1) == 0 {
		b.free()
	}
}

// Open returns a reader of parts, which may point into the body. It holds a
// reference until it is closed.
func (b *Body) Open(parts ...[]byte) io.ReadCloser {
	b.Retain()
	return &bodyReader{owner: b, reader: slices.Clone(parts)}
}

// Attach makes parts the body of request, without copying them.
func (b *Body) Attach(request *http.Request, parts ...[]byte) {
	for _, part := range parts {
		request.ContentLength += int64(len(part))
	}
	request.Body = b.Open(parts...)
	request.GetBody = func() (io.ReadCloser, error) { return b.Open(parts...), nil }
}

// bodyReader is locked because a transport may close it while it is reading.
type bodyReader struct {
	mu     sync.Mutex
	owner  *Body
	reader net.Buffers
}

func (r *bodyReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.owner == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	return r.reader.Read(p)
}

func (r *bodyReader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.owner != nil {
		r.owner.Release()
		r.owner = nil
	}
	return nil
}

// TooLarge refuses a body beyond MaxBody.
func (b *Budget) TooLarge() *wire.Problem {
	return wire.NewProblem(http.StatusRequestEntityTooLarge, "request_too_large",
		"The request body is larger than %d bytes. Send less, or raise --max-body.", b.MaxBody).ForLength()
}

// readAll reads source, which is expected to have size bytes.
func (b *Budget) readAll(source io.Reader, size int) (*Body, error) {
	b.used.Store(true)
	body := &Body{budget: b}
	body.Retain()
	// The spare byte lets the read that finds the end happen without growing.
	err := body.grow(size + 1)
	for err == nil {
		var n int
		n, err = source.Read(body.bytes[len(body.bytes):cap(body.bytes)])
		body.bytes = body.bytes[:len(body.bytes)+n]
		switch {
		case int64(len(body.bytes)) > b.MaxBody:
			err = b.TooLarge()
		case err == nil && len(body.bytes) == cap(body.bytes):
			err = body.grow(int(min(2*int64(len(body.bytes)), b.MaxBody+1)))
		}
	}
	if !errors.Is(err, io.EOF) {
		body.Release()
		return nil, err
	}
	return body, nil
}

// Join copies parts into a body of their own.
func (b *Budget) Join(parts [][]byte) (*Body, error) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	return b.readAll(new(net.Buffers(parts)), size)
}

// Read takes in the body of r.
func (b *Budget) Read(w http.ResponseWriter, r *http.Request) (*Body, *wire.Problem) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := b.readAll(r.Body, int(max(r.ContentLength, 0)))
	if err == nil {
		_ = control.SetReadDeadline(time.Time{})
		return body, nil
	}
	if fault, ok := errors.AsType[*wire.Problem](err); ok {
		return nil, fault
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, wire.NewProblem(http.StatusRequestTimeout, "request_timeout", "The request body did not arrive within %v.", bodyTimeout)
	}
	return nil, wire.NewProblem(http.StatusBadRequest, "incomplete_body", "The request body could not be read: %v", err)
}

// Decode returns a reference to the body without its content encoding. An
// error that is not a *wire.Problem means only that the proxy cannot read it.
func (b *Budget) Decode(sent *Body, encoding string) (*Body, error) {
	source := bytes.NewReader(sent.bytes)
	guess := int(min(4*int64(len(sent.bytes)), b.MaxBody))
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "", "identity":
		sent.Retain()
		return sent, nil
	case "gzip", "x-gzip":
		reader, err := gzip.NewReader(source)
		if err != nil {
			return nil, err
		}
		return b.readAll(reader, guess)
	case "zstd":
		// RFC 9659 limits HTTP's zstd to a window of 8 MiB.
		reader, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(uint64(max(b.MaxBody, 8<<20))))
		if err != nil {
			return nil, err
		}
		defer reader.Close()
		decoded, err := b.readAll(reader, guess)
		if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return nil, b.TooLarge()
		}
		return decoded, err
	}
	return nil, fmt.Errorf("unknown content encoding %q", encoding)
}

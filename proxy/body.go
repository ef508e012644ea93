package proxy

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
)

// bodyTimeout keeps a client that never finishes its request from holding memory.
const bodyTimeout = 2 * time.Minute

// body is a request body in a pooled buffer. The handler, the transport and
// any fold each hold a reference, and the last to let go returns the buffer.
type body struct {
	bytes      []byte
	references atomic.Int32
	proxy      *Proxy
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

var errBusy = &problem{http.StatusServiceUnavailable, "overloaded", "Too many request bytes are in flight. Try again, or raise --max-in-flight."}

// grow moves the body to a buffer of at least size bytes.
func (b *body) grow(size int) error {
	class, capacity := sizeClass(size)
	if held := b.proxy.inFlight.Add(int64(capacity)); held-int64(cap(b.bytes)) > max(b.proxy.config.MaxInFlight, int64(capacity)) {
		b.proxy.inFlight.Add(-int64(capacity))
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

func (b *body) free() {
	if buffer := b.bytes; buffer != nil {
		b.proxy.inFlight.Add(-int64(cap(buffer)))
		class, _ := sizeClass(cap(buffer))
		buffers[class].Put(&buffer)
	}
}

func (b *body) retain() { b.references.Add(1) }

func (b *body) release() {
	if b.references.Add(-1) == 0 {
		b.free()
	}
}

// open returns a reader of parts, which may point into the body. It holds a
// reference until it is closed.
func (b *body) open(parts ...[]byte) io.ReadCloser {
	b.retain()
	return &bodyReader{owner: b, reader: slices.Clone(parts)}
}

// attach makes parts the body of request, without copying them.
func (b *body) attach(request *http.Request, parts ...[]byte) {
	for _, part := range parts {
		request.ContentLength += int64(len(part))
	}
	request.Body = b.open(parts...)
	request.GetBody = func() (io.ReadCloser, error) { return b.open(parts...), nil }
}

// bodyReader is locked because a transport may close it while it is reading.
type bodyReader struct {
	mu     sync.Mutex
	owner  *body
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
		r.owner.release()
		r.owner = nil
	}
	return nil
}

func (p *Proxy) tooLarge() *problem {
	return &problem{http.StatusRequestEntityTooLarge, "request_too_large",
		fmt.Sprintf("The request body is larger than %d bytes. Send less, or raise --max-body.", p.config.MaxBody)}
}

// readAll reads source, which is expected to have size bytes.
func (p *Proxy) readAll(source io.Reader, size int) (*body, error) {
	p.used.Store(true)
	b := &body{proxy: p}
	b.retain()
	// The spare byte lets the read that finds the end happen without growing.
	err := b.grow(size + 1)
	for err == nil {
		var n int
		n, err = source.Read(b.bytes[len(b.bytes):cap(b.bytes)])
		switch b.bytes = b.bytes[:len(b.bytes)+n]; {
		case int64(len(b.bytes)) > p.config.MaxBody:
			err = p.tooLarge()
		case err == nil && len(b.bytes) == cap(b.bytes):
			err = b.grow(int(min(2*int64(len(b.bytes)), p.config.MaxBody+1)))
		}
	}
	if !errors.Is(err, io.EOF) {
		b.release()
		return nil, err
	}
	return b, nil
}

func (p *Proxy) readBody(w http.ResponseWriter, r *http.Request) (*body, *problem) {
	if r.ContentLength > p.config.MaxBody {
		return nil, p.tooLarge()
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	b, err := p.readAll(r.Body, int(max(r.ContentLength, 0)))
	if err == nil {
		_ = control.SetReadDeadline(time.Time{})
		return b, nil
	}
	if fault, ok := errors.AsType[*problem](err); ok {
		return nil, fault
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, &problem{http.StatusRequestTimeout, "request_timeout", fmt.Sprintf("The request body did not arrive within %v.", bodyTimeout)}
	}
	return nil, badRequest("incomplete_body", "The request body could not be read: "+err.Error())
}

// decode returns a reference to the body without its content encoding. An
// error that is not a *problem means only that the proxy cannot read it.
func (p *Proxy) decode(sent *body, encoding string) (*body, error) {
	source := bytes.NewReader(sent.bytes)
	guess := int(min(4*int64(len(sent.bytes)), p.config.MaxBody))
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "", "identity":
		sent.retain()
		return sent, nil
	case "gzip", "x-gzip":
		reader, err := gzip.NewReader(source)
		if err != nil {
			return nil, err
		}
		return p.readAll(reader, guess)
	case "zstd":
		// RFC 9659 limits HTTP's zstd to a window of 8 MiB.
		reader, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(uint64(max(p.config.MaxBody, 8<<20))))
		if err != nil {
			return nil, err
		}
		defer reader.Close()
		decoded, err := p.readAll(reader, guess)
		if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return nil, p.tooLarge()
		}
		return decoded, err
	}
	return nil, fmt.Errorf("unknown content encoding %q", encoding)
}

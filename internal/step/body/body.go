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
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/stateproxy/stateproxy/internal/wire"
)

// Body is a request body in a pooled buffer. The handler, the transport and
// any fold each hold a reference, and the last to let go returns the buffer.
type Body struct {
	bytes      []byte
	references atomic.Int32

	budget *Budget
	// share is what the budget counts for this body, and sentShare for the one that it was decoded from.
	share, sentShare int64
	waited           time.Duration
}

func (b *Budget) newBody() *Body {
	b.used.Store(true)
	body := &Body{budget: b}
	body.Retain()
	return body
}

// buffers has a pool for each size class. Classes are a quarter of a power of
// two apart, so a buffer is at most that much larger than its body.
var buffers [4 * 48]sync.Pool

// maxPooled keeps the largest buffers out of the pools, where no budget would count them.
const maxPooled = 16 << 20

func sizeClass(size int) (class, capacity int) {
	size = max(size, 4096)
	shift := bits.Len(uint(size-1)) - 3
	steps := (size-1)>>shift + 1
	return 4*shift + steps - 5, steps << shift
}

// grow moves the body to a buffer of at least size bytes, with working bytes of room beside it.
func (b *Body) grow(size, working int) error {
	class, capacity := sizeClass(size)
	if err := b.charge(b.budget.shareFor(capacity, working)); err != nil {
		return err
	}
	buffer, ok := buffers[class].Get().(*[]byte)
	if !ok {
		buffer = new(make([]byte, 0, capacity))
	}
	grown := (*buffer)[:len(b.bytes)]
	copy(grown, b.bytes)
	recycle(b.bytes)
	b.bytes = grown
	return nil
}

func recycle(buffer []byte) {
	if buffer != nil && cap(buffer) <= maxPooled {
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
		recycle(b.bytes)
		b.tryShare(0)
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

const (
	// A declared length is believed only so far: a buffer is at most firstBuffer,
	// or declaredGrowth times what has arrived.
	firstBuffer    = 32 << 10
	declaredGrowth = 8
)

// makeRoom grows a full buffer. declared is the body's length, or negative.
//
// A buffer that may be the last comes with room to decode a message of its whole
// size. Were that asked for later, bodies could fill the budget and all wait for it.
func (b *Body) makeRoom(declared int) error {
	if declared < len(b.bytes) {
		size := int(min(max(2*int64(len(b.bytes)), firstBuffer), b.budget.MaxBody+1))
		return b.grow(size, wire.MessageCopies*size)
	}
	// The spare byte lets the read that finds the end happen without growing.
	size, working := declared+1, wire.MessageCopies*declared
	for size > firstBuffer && size/declaredGrowth > len(b.bytes) {
		size, working = size/declaredGrowth, 0
	}
	return b.grow(size, working)
}

// fill reads all of source, or else releases the body.
func (b *Body) fill(source io.Reader, declared int) error {
	err := b.makeRoom(declared)
	for err == nil {
		var n int
		n, err = source.Read(b.bytes[len(b.bytes):cap(b.bytes)])
		b.bytes = b.bytes[:len(b.bytes)+n]
		switch {
		case int64(len(b.bytes)) > b.budget.MaxBody:
			err = b.budget.TooLarge()
		case err == nil && len(b.bytes) == cap(b.bytes):
			err = b.makeRoom(declared)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	b.Release()
	return err
}

// Join copies parts into a body of their own. It never waits for room.
func (b *Budget) Join(parts [][]byte) (*Body, error) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	body := b.newBody()
	body.waited = patience
	if err := body.fill(new(net.Buffers(parts)), size); err != nil {
		return nil, err
	}
	return body, nil
}

// expand reads what sent decompresses to.
func (b *Budget) expand(sent *Body, source io.Reader) (*Body, error) {
	sent.Keep(0)
	body := b.newBody()
	body.sentShare, body.waited = sent.share, sent.waited
	if err := body.fill(source, -1); err != nil {
		return nil, err
	}
	return body, nil
}

// Decode returns a reference to the body without its content encoding. An
// error that is not a *wire.Problem means only that the proxy cannot read it.
func (b *Budget) Decode(sent *Body, encoding string) (*Body, error) {
	source := bytes.NewReader(sent.bytes)
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "", "identity":
		sent.Retain()
		return sent, nil
	case "gzip", "x-gzip":
		reader, err := gzip.NewReader(source)
		if err != nil {
			return nil, err
		}
		return b.expand(sent, reader)
	case "zstd":
		// RFC 9659 limits HTTP's zstd to a window of 8 MiB.
		reader, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(uint64(max(b.MaxBody, 8<<20))))
		if err != nil {
			return nil, err
		}
		defer reader.Close()
		decoded, err := b.expand(sent, reader)
		if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return nil, b.TooLarge()
		}
		return decoded, err
	}
	return nil, fmt.Errorf("unknown content encoding %q", encoding)
}

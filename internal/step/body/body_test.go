package body

import (
	"bytes"
	"io"
	"runtime"
	"testing"
)

// BenchmarkRead is the case for the pools: a 1 MB body beside a heap of the
// size that a working proxy has, since much of a fresh slice's cost is collection.
func BenchmarkRead(b *testing.B) {
	source := bytes.Repeat([]byte("x"), 1<<20)
	heap := make([]*[128]byte, 200_000)
	for i := range heap {
		heap[i] = new([128]byte)
	}
	b.Run("pooled", func(b *testing.B) {
		budget := &Budget{MaxBody: 64 << 20, MaxInFlight: 1 << 30}
		for b.Loop() {
			body := budget.newBody()
			if err := body.fill(bytes.NewReader(source), len(source)); err != nil {
				b.Fatal(err)
			}
			body.Release()
		}
	})
	b.Run("fresh", func(b *testing.B) {
		for b.Loop() {
			if _, err := io.ReadFull(bytes.NewReader(source), make([]byte, len(source))); err != nil {
				b.Fatal(err)
			}
		}
	})
	runtime.KeepAlive(heap)
}

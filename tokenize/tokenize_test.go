package tokenize

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pkoukk/tiktoken-go"
	loader "github.com/pkoukk/tiktoken-go-loader"
)

var reference = sync.OnceValue(func() *tiktoken.Tiktoken {
	tiktoken.SetBpeLoader(loader.NewOfflineLoader())
	encoding, err := tiktoken.GetEncoding(tiktoken.MODEL_O200K_BASE)
	if err != nil {
		panic(err)
	}
	return encoding
})

func referenceCount(text string) int { return len(reference().EncodeOrdinary(text)) }

// fragments has members of every class of the pattern, and its edge cases.
var fragments = []string{
	"the", "The", "HTTP", "camelCase", "x", "Q", "é", "É", "ǅ", "ʰ", "ſ", "K", "日本語", "привет", "مرحبا", "नमस्ते",
	"\u0301", "\u20dd", "'", "'s", "'T", "'re", "'Ve", "'m", "'LL", "'d", "'l", "’s",
	"0", "42", "12345", "٣", "½", "Ⅷ", " ", " ", "  ", "\t", "\n", "\r\n", "\r", "\v", "\u00a0", "\u0085", "\u2028", "\u3000",
	"/", "//", ".", "{\"", "\":", "_", "-->", "🙂", "👩‍🚀", "\x00", "\x1c", "\xff", "\xe2\x82", "\ufffd", "\ufeff", "<|endoftext|>",
}

func variedText(rng *rand.Rand) string {
	var b strings.Builder
	for range rng.IntN(24) {
		if rng.IntN(12) == 0 {
			b.WriteRune(rng.Int32N(0x20000))
		} else {
			b.WriteString(fragments[rng.IntN(len(fragments))])
		}
	}
	return b.String()
}

// realText is code and prose from the Go distribution.
func realText(tb testing.TB, pattern string) string {
	tb.Helper()
	root, err := exec.CommandContext(tb.Context(), "go", "env", "GOROOT").Output()
	if err != nil {
		tb.Fatal(err)
	}
	files, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(root)), "src", pattern))
	if len(files) == 0 {
		tb.Fatalf("no %s under GOROOT", pattern)
	}
	var b strings.Builder
	for _, name := range files {
		data, err := os.ReadFile(name)
		if err != nil {
			tb.Fatal(err)
		}
		b.Write(data)
	}
	return b.String()
}

func TestCountEqualsTiktokenOnVariedTextFromManyGoroutines(t *testing.T) {
	var wg sync.WaitGroup
	for seed := range uint64(4) {
		wg.Go(func() {
			rng := rand.New(rand.NewPCG(seed, 0))
			for range 2000 {
				text := variedText(rng)
				if got, want := Count(text), referenceCount(text); got != want {
					t.Errorf("Count(%q) = %d, want %d", text, got, want)
					return
				}
			}
		})
	}
	wg.Wait()
}

func TestCountEqualsTiktokenOnRealTextColdAndCached(t *testing.T) {
	text := realText(t, "net/http/httputil/*.go")
	want := referenceCount(text)
	for range 2 {
		if got := Count(text); got != want {
			t.Errorf("Count = %d, want %d", got, want)
		}
	}
}

func TestALongTextCountsTheSameAgainEvenPastWhatASlotHolds(t *testing.T) {
	for _, words := range []int{maxPiece, slotMask, slotMask + 1, 2 * slotMask} {
		text := strings.Repeat(" word", words)
		for range 2 {
			if got := Count(text); got != words {
				t.Errorf("%d words of one token each count as %d", words, got)
			}
		}
	}
}

func TestLongRunsAreCountedInPartsAndStayClose(t *testing.T) {
	for _, unit := range []string{" ", "\n", "a", "A", "=", "語", "🙂", "\x80"} {
		// Merged whole, a run of this length would take minutes.
		const sample, times = 2048, 256
		want := times * referenceCount(strings.Repeat(unit, sample))
		got := Count(strings.Repeat(unit, sample*times))
		if got < want*98/100 || got > want*102/100 {
			t.Errorf("a run of %q counts %d, want about %d", unit, got, want)
		}
	}
}

func FuzzCount(f *testing.F) {
	f.Add(strings.Join(fragments, ""))
	f.Fuzz(func(t *testing.T, text string) {
		text = text[:min(len(text), maxPiece)]
		if got, want := Count(text), referenceCount(text); got != want {
			t.Errorf("Count(%q) = %d, want %d", text, got, want)
		}
	})
}

// BenchmarkCount starts every pass with an empty cache.
func BenchmarkCount(b *testing.B) {
	text := realText(b, "net/http/*.go")
	o200k()
	reference()
	start := time.Now()
	referenceCount(text)
	plain := time.Since(start)

	b.SetBytes(int64(len(text)))
	for b.Loop() {
		clear(cache[:])
		Count(text)
	}
	b.ReportMetric(plain.Seconds()*float64(b.N)/b.Elapsed().Seconds(), "x-tiktoken-go")
}

func BenchmarkLoad(b *testing.B) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	var e *encoder
	for b.Loop() {
		var err error
		if e, err = loadEncoder(); err != nil {
			b.Fatal(err)
		}
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(e)
	b.ReportMetric(float64(after.HeapAlloc-before.HeapAlloc)/1e6, "MB-held")
}

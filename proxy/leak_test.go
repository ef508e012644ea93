package proxy_test

import (
	"runtime/pprof"
	"strings"
	"testing"
)

// A goroutine inherits its parent's labels, which tells this test's from all others.
func TestNoGoroutineOutlivesClose(t *testing.T) {
	labelledRemain := func() bool {
		var profile strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes every write
		return strings.Contains(profile.String(), `"test":"leaks"`)
	}
	t.Run("a folded session", func(t *testing.T) {
		pprof.SetGoroutineLabels(pprof.WithLabels(t.Context(), pprof.Labels("test", "leaks")))
		r := autoRig(t)
		a := r.agent("a")
		a.padding, a.stream = 900, true
		a.run(22)
		equal(t, "a fold ran", r.folds() > 0, true)
		pprof.SetGoroutineLabels(t.Context())
		equal(t, "the open proxy's goroutines are seen", labelledRemain(), true)
	})
	eventually(t, "the goroutines to end", func() bool { return !labelledRemain() })
}

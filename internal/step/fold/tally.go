package fold

import (
	"context"
	"fmt"
	"sync"
)

// tally counts running jobs. Unlike a sync.WaitGroup it may be waited on while
// jobs are being added, and with a deadline.
type tally struct {
	mu      sync.Mutex
	running int
	idle    chan struct{}
}

func (t *tally) run(job func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running++
	if t.running == 1 {
		t.idle = make(chan struct{})
	}
	go func() {
		job()
		t.mu.Lock()
		defer t.mu.Unlock()
		t.running--
		if t.running == 0 {
			close(t.idle)
		}
	}()
}

func (t *tally) wait(ctx context.Context) error {
	t.mu.Lock()
	running, idle := t.running, t.idle
	t.mu.Unlock()
	if running == 0 {
		return nil
	}
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("folds are still running: %w", ctx.Err())
	}
}

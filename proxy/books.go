package proxy

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
)

const (
	ledgerInterval = 100 * time.Millisecond
	ledgerRetry    = time.Second
	ledgerTimeout  = 10 * time.Second
	ledgerBatch    = 500
	// ledgerBacklog bounds the rows that wait out an outage of the ledger.
	ledgerBacklog = 50_000
)

// books batches ledger rows, which keeps the ledger off the request path.
type books struct {
	ledger  baseline.Ledger
	observe func(baseline.Call)
	log     *slog.Logger

	mu      sync.Mutex
	waiting []baseline.Call
	dropped int
	// due has room for one signal that rows are waiting, so an idle proxy sleeps.
	due chan struct{}

	// writing keeps batches in order, and makes Sync wait for one under way.
	writing sync.Mutex
}

func (b *books) add(row baseline.Call) {
	row.ID = rand.Text()[:16]
	if b.observe != nil {
		b.observe(row)
	}
	if b.ledger == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) >= ledgerBacklog {
		b.dropped++
		return
	}
	b.waiting = append(b.waiting, row)
	b.signal()
}

func (b *books) signal() {
	select {
	case b.due <- struct{}{}:
	default:
	}
}

// keep writes batches until ctx ends.
func (b *books) keep(ctx context.Context) {
	var warnedAt time.Time
	for wait := ledgerInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-b.due:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		wait = ledgerInterval
		if err := b.write(ctx); err != nil && ctx.Err() == nil {
			if wait = ledgerRetry; time.Since(warnedAt) > 30*time.Second {
				warnedAt = time.Now()
				b.log.Warn("the ledger cannot be written; its rows wait in memory", "error", err)
			}
		}
	}
}

func (b *books) write(ctx context.Context) error {
	b.writing.Lock()
	defer b.writing.Unlock()
	b.mu.Lock()
	rows, dropped := b.waiting, b.dropped
	b.waiting, b.dropped = nil, 0
	b.mu.Unlock()
	if dropped > 0 {
		b.log.Warn("the ledger's backlog was full, so reports will lack some calls", "dropped", dropped)
	}
	for len(rows) > 0 {
		batch := rows[:min(len(rows), ledgerBatch)]
		limited, cancel := context.WithTimeout(ctx, ledgerTimeout)
		err := b.ledger.Append(limited, batch...)
		cancel()
		if err != nil {
			b.mu.Lock()
			b.waiting = slices.Concat(rows, b.waiting)
			b.mu.Unlock()
			b.signal()
			return fmt.Errorf("writing the ledger: %w", err)
		}
		rows = rows[len(batch):]
	}
	return nil
}

func millisecondsSince(start time.Time) float64 {
	return float64(time.Since(start).Microseconds()) / 1000
}

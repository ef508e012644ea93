// Package ledger books each upstream call, off the request path.
package ledger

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

// Queue batches ledger rows, which keeps the ledger off the request path.
type Queue struct {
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

// NewQueue writes to ledger and tells observe. Either may be nil.
func NewQueue(ledger baseline.Ledger, observe func(baseline.Call), log *slog.Logger) *Queue {
	return &Queue{ledger: ledger, observe: observe, log: log, due: make(chan struct{}, 1)}
}

// Add never blocks.
func (q *Queue) Add(row baseline.Call) {
	row.ID = rand.Text()[:16]
	if q.observe != nil {
		q.observe(row)
	}
	if q.ledger == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) >= ledgerBacklog {
		q.dropped++
		return
	}
	q.waiting = append(q.waiting, row)
	q.signal()
}

func (q *Queue) signal() {
	select {
	case q.due <- struct{}{}:
	default:
	}
}

// Keep writes batches until ctx ends.
func (q *Queue) Keep(ctx context.Context) {
	var warnedAt time.Time
	for wait := ledgerInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-q.due:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		wait = ledgerInterval
		if err := q.Write(ctx); err != nil && ctx.Err() == nil {
			wait = ledgerRetry
			if time.Since(warnedAt) > 30*time.Second {
				warnedAt = time.Now()
				q.log.Warn("the ledger cannot be written; its rows wait in memory", "error", err)
			}
		}
	}
}

// Write writes the rows that are waiting.
func (q *Queue) Write(ctx context.Context) error {
	q.writing.Lock()
	defer q.writing.Unlock()
	q.mu.Lock()
	rows, dropped := q.waiting, q.dropped
	q.waiting, q.dropped = nil, 0
	q.mu.Unlock()
	if dropped > 0 {
		q.log.Warn("the ledger's backlog was full, so reports will lack some calls", "dropped", dropped)
	}
	for len(rows) > 0 {
		batch := rows[:min(len(rows), ledgerBatch)]
		limited, cancel := context.WithTimeout(ctx, ledgerTimeout)
		err := q.ledger.Append(limited, batch...)
		cancel()
		if err != nil {
			q.mu.Lock()
			q.waiting = slices.Concat(rows, q.waiting)
			q.mu.Unlock()
			q.signal()
			return fmt.Errorf("writing the ledger: %w", err)
		}
		rows = rows[len(batch):]
	}
	return nil
}

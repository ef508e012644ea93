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
	// These bound the rows that wait out an outage of the ledger, and the patches in them.
	ledgerBacklog      = 50_000
	ledgerBacklogBytes = 64 << 20
	warningInterval    = 30 * time.Second
)

// Queue batches ledger rows, which keeps the ledger off the request path.
type Queue struct {
	ledger  baseline.Ledger
	observe func(baseline.Call)
	log     *slog.Logger

	mu sync.Mutex
	// A row stays in waiting until it has been written, so that the bounds count it.
	waiting      []baseline.Call
	waitingBytes int
	dropped      int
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
	if len(q.waiting) >= ledgerBacklog || q.waitingBytes >= ledgerBacklogBytes {
		q.dropped++
		return
	}
	q.waiting = append(q.waiting, row)
	q.waitingBytes += changeBytes(row)
	q.signal()
}

// changeBytes is the part of a row whose size a model decides.
func changeBytes(row baseline.Call) int {
	if row.Change == nil {
		return 0
	}
	return len(row.Change.Base) + len(row.Change.Patch) + len(row.Change.Rejected)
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
			if time.Since(warnedAt) > warningInterval {
				warnedAt = time.Now()
				q.log.Warn("the ledger cannot be written; its rows wait in memory", "dropped", q.droppedRows(), "error", err)
			}
		}
	}
}

func (q *Queue) droppedRows() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// Write writes the rows that are waiting.
func (q *Queue) Write(ctx context.Context) error {
	q.writing.Lock()
	defer q.writing.Unlock()
	q.mu.Lock()
	rows := q.waiting
	q.mu.Unlock()
	for batch := range slices.Chunk(rows, ledgerBatch) {
		limited, cancel := context.WithTimeout(ctx, ledgerTimeout)
		err := q.ledger.Append(limited, batch...)
		cancel()
		if err != nil {
			q.signal()
			return fmt.Errorf("writing the ledger: %w", err)
		}
		if dropped := q.remove(batch); dropped > 0 {
			q.log.Warn("the ledger's backlog was full, so reports will lack some calls", "dropped", dropped)
		}
	}
	return nil
}

// remove takes a written batch off the front, and returns how many rows were dropped since the last.
func (q *Queue) remove(batch []baseline.Call) (dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, row := range batch {
		q.waitingBytes -= changeBytes(row)
	}
	q.waiting = q.waiting[len(batch):]
	if len(q.waiting) == 0 {
		q.waiting = nil // or the array would keep the written rows
	}
	dropped, q.dropped = q.dropped, 0
	return dropped
}

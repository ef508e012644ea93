package lineage

import (
	"log/slog"
	"sync"
	"time"
)

// access is what a call needs of the store. Each level includes those below it.
type access int

const (
	noAccess access = iota
	reading
	writing
)

const (
	warningInterval = 30 * time.Second
	// maxProbeDelay is in calls of Watch.
	maxProbeDelay = 30
)

// health is what the store was last seen to allow. It logs each change.
type health struct {
	log *slog.Logger

	mu      sync.Mutex
	allowed access
	warned  time.Time
	// A nearly full store may take the probe's small record and no real one. So
	// delay grows with each recovery that no real write confirms, and skips counts it down.
	delay, skips int
}

func (h *health) allows(a access) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.allowed >= a
}

func (h *health) failed(a access, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.allowed == writing {
		h.skips = h.delay
	}
	if h.allowed >= a || time.Since(h.warned) >= warningInterval {
		h.warned = time.Now()
		h.log.Warn("the store is failing; requests go on, with state kept in this process's memory",
			"readable", a == writing && h.allowed >= reading, "error", err)
	}
	h.allowed = min(h.allowed, a-1)
}

// probeDue is asked once by each Watch of an outage.
func (h *health) probeDue() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.skips--
	return h.skips < 0
}

// passed notes a probe that succeeded.
func (h *health) passed(a access) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if a == writing && h.allowed < writing {
		h.delay = min(2*h.delay+1, maxProbeDelay)
		h.log.Info("the store answers again")
	}
	h.allowed = max(h.allowed, a)
}

// wrote notes that a real record was stored.
func (h *health) wrote() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.delay = 0
}

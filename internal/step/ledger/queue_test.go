package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/stateproxy/stateproxy/baseline"
)

// flaky counts the rows that it takes. While outage is set, it runs that and fails.
type flaky struct {
	baseline.Ledger
	outage  func()
	written int
}

func (f *flaky) Append(_ context.Context, rows ...baseline.Call) error {
	if f.outage != nil {
		f.outage()
		return errors.New("timed out")
	}
	f.written += len(rows)
	return nil
}

func TestTheBacklogCountsRowsThatAreBeingWritten(t *testing.T) {
	for name, c := range map[string]struct {
		row  baseline.Call
		most int
	}{
		"small rows":    {baseline.Call{}, ledgerBacklog},
		"large patches": {baseline.Call{Change: &baseline.Change{Patch: make([]byte, 1<<20)}}, ledgerBacklogBytes >> 20},
	} {
		t.Run(name, func(t *testing.T) {
			var log strings.Builder
			ledger := &flaky{}
			q := NewQueue(ledger, nil, slog.New(slog.NewTextHandler(&log, nil)))
			burst := func() {
				for range c.most * 3 / 4 {
					q.Add(c.row)
				}
			}
			burst()
			ledger.outage = burst
			assert.ErrorContains(t, q.Write(t.Context()), "timed out")
			ledger.outage = nil
			assert.NilError(t, q.Write(t.Context()))
			assert.Equal(t, ledger.written, c.most)
			assert.Assert(t, strings.Contains(log.String(), fmt.Sprintf("dropped=%d\n", c.most/2)), log.String())

			burst()
			assert.NilError(t, q.Write(t.Context()))
			assert.Equal(t, ledger.written, c.most+c.most*3/4, "the room must be given back")
		})
	}
}

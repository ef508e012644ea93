package baseline

import (
	"context"
	"time"
)

// SplitLedger is a Ledger that also keeps totals by day and by team. Like the
// overview they outlive sessions, but they lack the rows that were appended by
// a release which did not keep them.
type SplitLedger interface {
	Ledger

	// Split returns the totals of the UTC days from since to until, both
	// included, in any order. A zero time leaves that end open. Several parts
	// may have the same team, route and model.
	Split(ctx context.Context, since, until time.Time) ([]Part, error)
}

// Part holds totals of one team within a group. Callers choose the labels, so
// past a limit new ones are counted under OtherGroup.
type Part struct {
	Group
	// Team is empty for rows that had no label.
	Team string `json:"team"`
	// Day is the UTC day, as 2026-12-01. It is empty where both ends were open.
	Day string `json:"day,omitzero"`
}

package books

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
)

// Split totals are one sorted table of keys "SHEET TEAM ROUTE MODEL". A row
// counts on the sheet of its UTC day, and on that of all days, which saves an
// overview from reading every day.
const (
	// allDays sorts after every date.
	allDays = "all"
	// A sheet with maxLabelled keys takes no new team. It still has room for
	// groups, so that a flood of labels leaves routes and models apart.
	maxLabelled = 500
)

// Place is a key that a delta may be added to: if the key exists, or if its
// sheet has fewer than Room keys.
type Place struct {
	Key  string
	Room int
}

// Split is what a batch adds to one team and group on one sheet.
type Split struct {
	// The keys of its sheet lie between After and Before.
	After, Before string
	// The first of Places that can take the delta does, and otherwise Overflow.
	Places   [2]Place
	Overflow string
	Delta    *baseline.Totals
}

// Choose returns the key to add to, given the number of keys on the sheet.
func (s Split) Choose(keys int, exists func(key string) bool) string {
	for _, place := range s.Places {
		if keys < place.Room || exists(place.Key) {
			return place.Key
		}
	}
	return s.Overflow
}

type splitKey struct{ sheet, team, group string }

func (k splitKey) String() string { return k.sheet + " " + url.QueryEscape(k.team) + " " + k.group }

// Splits are what a batch adds to the split totals.
type Splits map[splitKey]*baseline.Totals

func (s Splits) count(call *baseline.Call, group string) {
	for _, sheet := range []string{day(call.Time), allDays} {
		key := splitKey{sheet, clip(call.Team), group}
		if s[key] == nil {
			s[key] = new(baseline.Totals)
		}
		s[key].Count(call)
	}
}

// List says where each delta goes.
func (s Splits) List() []Split {
	list := make([]Split, 0, len(s))
	for key, delta := range s {
		unlabelled := splitKey{key.sheet, baseline.OtherGroup, key.group}
		list = append(list, Split{
			After: key.sheet, Before: key.sheet + pastPrefix,
			Places:   [2]Place{{key.String(), maxLabelled}, {unlabelled.String(), maxLabelled + MaxGroups}},
			Overflow: splitKey{key.sheet, baseline.OtherGroup, OverflowKey}.String(),
			Delta:    delta,
		})
	}
	return list
}

func day(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// ReadSplit is baseline.SplitLedger's Split, for the ledger that is kept in tables.
func ReadSplit(ctx context.Context, tables Tables, since, until time.Time) ([]baseline.Part, error) {
	after, before := day(since), day(until)+pastPrefix
	switch {
	case since.IsZero() && until.IsZero():
		after, before = allDays, allDays+pastPrefix
	case until.IsZero():
		before = allDays
	}
	records, err := tables.Splits(ctx, after, before)
	if err != nil {
		return nil, err
	}
	parts := make([]baseline.Part, len(records))
	for i, record := range records {
		sheet, rest, _ := strings.Cut(record.Key, " ")
		if sheet != allDays {
			parts[i].Day = sheet
		}
		team, group, _ := strings.Cut(rest, " ")
		parts[i].Group = parseGroupKey(group)
		parts[i].Team, _ = url.QueryUnescape(team)
		if err := Decode(record.Totals, &parts[i].Totals); err != nil {
			return nil, fmt.Errorf("corrupt totals under %q: %w", record.Key, err)
		}
	}
	return parts, nil
}

// SplitRecord is the encoded totals under one key.
type SplitRecord struct {
	Key    string
	Totals []byte
}

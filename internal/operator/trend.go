package operator

import (
	"context"
	"slices"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
)

// A trend has usualDays where its period has no first day, and never more than mostDays.
const usualDays, mostDays = 30, 92

// Day is the spend of one UTC day.
type Day struct {
	Day     string           `json:"day"`
	Totals  baseline.Totals  `json:"totals"`
	Savings baseline.Savings `json:"savings"`
}

// Trend gives the last days of a period up to today, oldest first, idle ones included.
func (s Service) Trend(ctx context.Context, period Period, route, model string) ([]Day, error) {
	first, last := period.days()
	if today := time.Now().UTC().Truncate(24 * time.Hour); last.IsZero() || last.After(today) {
		last = today
	}
	if first.IsZero() {
		first = last.AddDate(0, 0, 1-usualDays)
	} else if earliest := last.AddDate(0, 0, 1-mostDays); first.Before(earliest) {
		first = earliest
	}
	parts, err := s.dated(ctx, Period{first.Format(time.DateOnly), last.Format(time.DateOnly)}, route, model)
	if err != nil {
		return nil, err
	}
	byDay := map[string][]baseline.Group{}
	for _, part := range parts {
		byDay[part.Day] = append(byDay[part.Day], part.Group)
	}
	var days []Day
	for date := first; !date.After(last); date = date.AddDate(0, 0, 1) {
		day := date.Format(time.DateOnly)
		totals := sum(byDay[day])
		days = append(days, Day{day, totals, totals.Savings()})
	}
	return days, nil
}

// dated returns the daily totals of a period. route and model, if set, leave out every other.
func (s Service) dated(ctx context.Context, period Period, route, model string) ([]baseline.Part, error) {
	parts, err := s.split(ctx, period)
	unwanted := otherThan(route, model)
	return slices.DeleteFunc(parts, func(p baseline.Part) bool { return unwanted(p.Group) }), err
}

package operator

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/stateproxy/stateproxy/baseline"
)

func idsOf(list List) (ids []string) {
	for _, s := range list.Sessions {
		ids = append(ids, s.ID)
	}
	return ids
}

func TestSearchFindsAnyPartNewestFirst(t *testing.T) {
	long := strings.Repeat("x", 190) + "tail"
	onStores(t, emptyStores(t), func(t *testing.T, s Service) {
		for i, row := range []baseline.Call{
			{Session: "nightly-invoice-sync-4711", Model: "anthropic/claude-sonnet-4"},
			{Session: "Zoë's INVOICE, 100%", Route: "billing", TraceID: "4bf92f35"},
			{Session: long, Skill: "warehouse"},
			{Session: "invoice", Model: "claude"},
			{Session: "nightly-invoice-sync-4711", Model: "anthropic/claude-sonnet-4"},
		} {
			row.ID, row.Kind, row.Time = fmt.Sprint(i), baseline.KindAgent, noon.Add(time.Duration(i)*time.Second)
			assert.NilError(t, s.Ledger.Append(t.Context(), row))
		}
		for text, want := range map[string][]string{
			"Invoice": {"nightly-invoice-sync-4711", "invoice", "Zoë's INVOICE, 100%"}, "claude": {"nightly-invoice-sync-4711", "invoice"},
			"c/cl": {"nightly-invoice-sync-4711"}, "tail": {long}, "house": {long}, "Ë'S I": {"Zoë's INVOICE, 100%"}, "%": {"Zoë's INVOICE, 100%"},
			"illi": {"Zoë's INVOICE, 100%"}, "92F3": {"Zoë's INVOICE, 100%"}, "27": nil, "4711,anthropic": nil, "*": nil, "_": nil,
		} {
			var got []string
			for query, more := (baseline.Query{Contains: text, Limit: 1}), true; more; more = query.Cursor != "" {
				page, err := s.List(t.Context(), query)
				assert.NilError(t, err)
				assert.Equal(t, len(page.Sessions), min(1, len(want)), text)
				got, query.Cursor = append(got, idsOf(page)...), page.Next
			}
			assert.DeepEqual(t, got, want)
		}
	})
}

func TestASearchThatStopsSaysWhereAndGoesOn(t *testing.T) {
	const stored = 3100
	calls := make([]baseline.Call, stored)
	for i := range calls {
		calls[i] = baseline.Call{ID: "1", Session: fmt.Sprintf("job %d.", i), Time: noon.Add(-time.Duration(i) * time.Second)}
	}
	onStores(t, map[string]string{"memory": "memory"}, func(t *testing.T, s Service) {
		assert.NilError(t, s.Ledger.Append(t.Context(), calls...))
		first, err := s.List(t.Context(), baseline.Query{Contains: "099."})
		assert.NilError(t, err)
		assert.DeepEqual(t, idsOf(first), []string{"job 1099.", "job 2099."})
		assert.Assert(t, first.SearchedTo.Equal(calls[first.Searched-1].Time) && first.Next != "", "%+v", first)
		for _, text := range []string{"099.", "00.", "20", "b 30", "absent"} {
			var want []string
			for _, call := range calls {
				if strings.Contains(call.Session, text) {
					want = append(want, call.Session)
				}
			}
			all, err := s.Gather(t.Context(), text, 0)
			assert.NilError(t, err)
			assert.DeepEqual(t, idsOf(all), want)
		}
	})
}

func TestFailuresAreCountedByCauseAndByDay(t *testing.T) {
	now := time.Now()
	step, fold := baseline.KindAgent, baseline.KindFold
	onStores(t, emptyStores(t), func(t *testing.T, s Service) {
		for i, row := range []baseline.Call{
			{Session: "old", Kind: step, Status: 401, Time: now.AddDate(0, 0, -5)},
			{Session: "b", Kind: step, Status: 429, Time: now.Add(-2 * time.Second)},
			{Session: "a", Kind: step, Status: 429, Time: now.Add(-3 * time.Second)},
			{Session: "a", Kind: fold, Status: 200, Cause: "invalid-patch", Time: now.Add(-time.Second)},
			{Session: "cured", Kind: baseline.KindRetry, Status: 400, Failed: true, Time: now},
			{Session: "cured", Kind: fold, Status: 200, Time: now},
		} {
			row.ID = fmt.Sprint(i)
			assert.NilError(t, s.Ledger.Append(t.Context(), row))
		}
		recent, err := s.Failures(t.Context(), Period{}, "", "")
		assert.NilError(t, err)
		assert.DeepEqual(t, recent.Causes, []Cause{
			{"fold:invalid-patch", "fold", "invalid-patch", 1, now.Add(-time.Second)}, {"agent:rate-limit", "agent", "rate-limit", 2, now.Add(-2 * time.Second)},
		})
		for key, want := range map[string][]string{"any": {"a", "b", "old"}, "agent:rate-limit": {"b", "a"}, "agent": nil} {
			list, err := s.List(t.Context(), baseline.Query{Failure: key})
			assert.NilError(t, err)
			assert.DeepEqual(t, idsOf(list), want)
		}
		list, err := s.List(t.Context(), baseline.Query{Failure: "any", Contains: "L"})
		assert.NilError(t, err)
		assert.DeepEqual(t, idsOf(list), []string{"old"})

		for since, want := range map[string]int{"": usualDays, "7d": 7, "2001-01-01": mostDays} {
			period, err := ParsePeriod(since, "2999-01-01", now)
			assert.NilError(t, err)
			days, err := s.Trend(t.Context(), period, "", "")
			assert.NilError(t, err)
			assert.Equal(t, len(days), want)
			first := slices.IndexFunc(days, func(day Day) bool { return day.Totals.Calls > 0 })
			assert.Equal(t, first, want-6)
			assert.DeepEqual(t, days[first].Totals.Failures, map[string]int64{"agent:not-authorised": 1})
		}
	})
}

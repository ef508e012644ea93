package proxy_test

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/sim/scripted"
	"github.com/stateproxy/stateproxy/proxy"
)

func TestAFailedStepHasACauseThatQuotesNothing(t *testing.T) {
	shapes(t, func(t *testing.T, shape func(*agent) *agent) {
		r := newRig(t, proxy.Config{}, scripted.Options{})
		a := shape(r.agent("a"))
		for want, reply := range map[string]scripted.Reply{
			"429 rate-limit":     {Status: 429},
			"429 no-credit":      {Status: 429, Error: "insufficient_quota"},
			"401 not-authorised": {Status: 401},
			"400 bad-request":    {Status: 400},
			"400 too-long":       {Status: 400, Error: "prompt is too long"},
			"529 overloaded":     {Status: 529},
			"broken-reply":       {Text: "half", CutAt: 20},
		} {
			reply.Error += fmt.Sprintf(" %s %s", a.system, a.key)
			r.use(func(*scripted.Request) scripted.Reply { return reply })
			booked := len(r.ledger(baseline.KindAgent))
			a.ask()
			eventually(t, "the row", func() bool { return len(r.ledger(baseline.KindAgent)) > booked })
			row := r.ledger(baseline.KindAgent)[booked]
			contains(t, "failure", fmt.Sprint(row.Status, " ", row.Failure()), want)
			stored, _ := json.Marshal(row)
			equal(t, "quoted", strings.Contains(string(stored), a.system) || strings.Contains(string(stored), a.key), false)
		}
	})
}

func TestAnUpstreamThatIsDownIsNamedAsTheCause(t *testing.T) {
	r := newRig(t, proxy.Config{}, scripted.Options{})
	gone := httptest.NewServer(nil)
	gone.Close()
	r.config.Upstream = gone.URL + "/v1"
	a := r.agent("a")
	_, a.url = r.replica()
	a.ask()
	equal(t, "cause", r.ledger(baseline.KindAgent)[0].Failure(), "no-connection")
}

func TestAFoldThatComesToNothingIsCountedAsFailed(t *testing.T) {
	invalid := func(q *scripted.Request) scripted.Reply { return q.WithPatch(scripted.Reply{}, `{"unknown":1}`) }
	limited := func(*scripted.Request) scripted.Reply { return scripted.Reply{Status: 429} }
	silent := func(*scripted.Request) scripted.Reply { return scripted.Reply{Text: "No."} }
	for _, c := range []struct {
		fold, repair scripted.Model
		want         string
	}{
		{limited, nil, "rate-limit"}, {silent, nil, "no-patch"}, {invalid, invalid, "invalid-patch"}, {invalid, limited, "rate-limit"}, {invalid, diligent, ""},
	} {
		r := autoRig(t)
		r.use(func(q *scripted.Request) scripted.Reply {
			return map[string]scripted.Model{scripted.PurposeAgent: diligent, scripted.PurposeFold: c.fold, scripted.PurposeRepair: c.repair}[q.Purpose](q)
		})
		a := r.bulky("a")
		for len(r.ledger(baseline.KindFold)) == 0 && len(a.turns) < 40 {
			a.step()
		}
		totals := r.totalsOf(a.session)
		equal(t, "cause", r.ledger(baseline.KindFold)[0].Failure(), c.want)
		equal(t, "every fold failed", totals.FailedFolds == totals.Folds, c.want != "")
		equal(t, "failures", totals.Failures["fold:"+c.want], totals.FailedFolds)
	}
}

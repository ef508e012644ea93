package console_test

import (
	"testing"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
)

func TestAPeriodNarrowsTheOverviewAndTheExperiment(t *testing.T) {
	s := newSite(t, nil, nil)
	s.bookExperiment()
	s.book("new", baseline.Call{Team: "<b>search</b>", InputUSD: 1, Cost: certain(7e6)})
	must(t, s.Backend.Append(t.Context(), baseline.Call{
		ID: "row", Session: "old", Time: time.Date(2020, 1, 2, 0, 0, 0, 0, time.UTC), Kind: baseline.KindAgent, Team: "archive",
	}))
	b := newTab(t, s.AdminURL)
	b.open("overview", "By team", "<b>search</b>", "$7.00", "archive", "in UTC")
	b.tabTo(`a[href$="since=7d"]`)
	b.press("\r")
	b.see("The traffic of these days", "<b>search</b>")
	b.lacks("archive")
	b.photograph("period")

	b.open("overview?until=2020-01-02", "archive")
	b.lacks("<b>search</b>")
	b.text(`(input => { input.value = "2020-01-01"; input.dispatchEvent(new Event("input", { bubbles: true })); })(document.querySelector("[name=until]"))`)
	b.see("No request was booked in this period")
	b.open("overview?since=1/2/2020", "ambiguous")
	b.open("experiment?since=7d", "Sessions in arm on")
	b.open("experiment?until=2020-01-02", "No stored session of an experiment began in this period")
}

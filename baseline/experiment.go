package baseline

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
)

// Question says what Compare is to look at.
type Question struct {
	// Route and Model, if set, leave out the sessions of any other.
	Route, Model string
	// MaxLoss, if set, asks whether a loss of that many percentage points of
	// success can be ruled out.
	MaxLoss float64
}

// Experiment compares the arms, session by session.
type Experiment struct {
	// Sessions, Totals and Savings include the sessions that are LeftOut of
	// both arms, because their mode was forced or their route ran no experiment.
	Sessions int64   `json:"sessions"`
	LeftOut  int64   `json:"left_out"`
	Totals   Totals  `json:"totals"`
	Savings  Savings `json:"savings"`

	Arms    map[string]*Arm `json:"arms"`
	Metrics []Metric        `json:"metrics"`
	// Slices begin with the sessions that reached the fold threshold.
	Slices  []Slice  `json:"slices"`
	Verdict *Verdict `json:"verdict,omitzero"`
}

// Arm sums the sessions of one arm. Outcomes counts those that have one.
type Arm struct {
	Sessions  int64  `json:"sessions"`
	Outcomes  int64  `json:"outcomes"`
	Successes int64  `json:"successes"`
	Totals    Totals `json:"totals"`
}

// Slice is the comparison within some of the sessions.
type Slice struct {
	// By is threshold, length, model or route.
	By      string          `json:"by"`
	Name    string          `json:"name"`
	Arms    map[string]*Arm `json:"arms"`
	Metrics []Metric        `json:"metrics"`
}

// Metric compares one mean per session.
type Metric struct {
	Name string `json:"name"`
	// Unit is share (from 0 to 1), usd, units, tokens, ms or count.
	Unit string `json:"unit"`
	On   Mean   `json:"on"`
	Off  Mean   `json:"off"`
	// Interval is a 95% confidence interval for On less Off. It is nil until
	// each arm has 30 sessions with this figure.
	Interval *Range `json:"interval,omitzero"`
	// Finding is one of the Finding constants, and speaks of arm on.
	Finding string `json:"finding"`
}

// Mean is an average over that many sessions.
type Mean struct {
	Sessions int64   `json:"sessions"`
	Mean     float64 `json:"mean"`
}

// What an interval shows.
const (
	FindingHigher   = "higher"
	FindingLower    = "lower"
	FindingUnclear  = "no clear difference"
	FindingTooEarly = "not enough data"
)

// Verdict answers Question.MaxLoss.
type Verdict struct {
	MaxLoss float64 `json:"max_loss"`
	// Result is VerdictPass, VerdictFail or FindingTooEarly.
	Result string `json:"result"`
	// Long says that the result is that of the sessions which reached the fold
	// threshold. They are judged apart, since short ones would dilute any harm.
	Long bool `json:"long,omitzero"`
	// MoreSessions estimates how many more such sessions need an outcome.
	MoreSessions int64 `json:"more_sessions,omitzero"`
}

// The two decided results.
const (
	VerdictPass = "pass"
	VerdictFail = "fail"
)

// Check returns an error for a question that has no answer.
func (q Question) Check() error {
	if q.MaxLoss >= 0 && q.MaxLoss < 100 {
		return nil
	}
	return fmt.Errorf("the loss to rule out is %v; give percentage points between 0 and 100, such as 2", q.MaxLoss)
}

// Compare reads every session in the ledger.
func Compare(ctx context.Context, ledger Ledger, q Question) (*Experiment, error) {
	if err := q.Check(); err != nil {
		return nil, err
	}
	c := comparison{slices: map[sliceKey]*tally{longSessions: {}}}
	err := ledger.Each(ctx, func(s *Session) error {
		if (q.Route == "" || q.Route == s.Route) && (q.Model == "" || q.Model == s.Model) {
			c.count(s)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return c.finish(q.MaxLoss), nil
}

type sliceKey struct {
	rank     int
	by, name string
}

var longSessions = sliceKey{0, "threshold", "reached the fold threshold"}

// maxSlices bounds the report, since callers choose model names.
const maxSlices = 100

type comparison struct {
	experiment Experiment
	all        tally
	slices     map[sliceKey]*tally
}

func (c *comparison) count(s *Session) {
	c.experiment.Sessions++
	c.experiment.Totals.Add(&s.Totals)
	if s.Arm != ArmOn && s.Arm != ArmOff {
		c.experiment.LeftOut++
		return
	}
	c.all.count(s)
	if s.Long {
		c.slices[longSessions].count(s)
	}
	for _, key := range []sliceKey{lengthOf(s), {4, "model", s.Model}, {5, "route", s.Route}} {
		if c.slices[key] == nil && key.by == "model" && len(c.slices) >= maxSlices {
			key.name = OtherGroup
		}
		if c.slices[key] == nil {
			c.slices[key] = new(tally)
		}
		c.slices[key].count(s)
	}
}

func lengthOf(s *Session) sliceKey {
	switch {
	case s.Totals.Steps <= 10:
		return sliceKey{1, "length", "1 to 10 steps"}
	case s.Totals.Steps <= 50:
		return sliceKey{2, "length", "11 to 50 steps"}
	}
	return sliceKey{3, "length", "over 50 steps"}
}

func (c *comparison) finish(maxLoss float64) *Experiment {
	e := &c.experiment
	e.Savings, e.Arms, e.Metrics = e.Totals.Savings(), c.all.arms(), c.all.metrics()
	for _, key := range slices.SortedFunc(maps.Keys(c.slices), func(a, b sliceKey) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.name, b.name))
	}) {
		e.Slices = append(e.Slices, Slice{key.by, key.name, c.slices[key].arms(), c.slices[key].metrics()})
	}
	if maxLoss > 0 {
		e.Verdict = c.verdict(maxLoss)
	}
	return e
}

// verdict fails if all sessions or the long ones do, and passes if both do.
// Long ones are not required where none exist and yet history was cut, as in
// mode step; where nothing was cut, a pass would mean nothing.
func (c *comparison) verdict(maxLoss float64) *Verdict {
	onShare := float64(c.all.on.Sessions+1) / float64(c.all.on.Sessions+c.all.off.Sessions+2)
	long := c.slices[longSessions]
	ofAll, ofLong := c.all.verdict(maxLoss, onShare), long.verdict(maxLoss, onShare)
	ofLong.Long = true
	switch {
	case ofAll.Result == VerdictFail:
		return ofAll
	case long.on.Sessions+long.off.Sessions == 0 && c.all.on.Totals.Compacted > 0:
		return ofAll
	case ofLong.Result != VerdictPass:
		return ofLong
	}
	return ofAll
}

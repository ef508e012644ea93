package baseline

const unitShare = "share"

// A measure is one figure of a session.
type measure struct {
	name, unit string
	of         func(*Totals) float64
	// shown, if set, says whether the figure means anything for these totals.
	shown func(*Totals) bool
}

func priced(t *Totals) bool { return t.Unpriced == 0 && t.USD != Dollars{} }

var measures = [...]measure{
	{"cost", "usd", func(t *Totals) float64 { return t.USD.Amount }, priced},
	{"cost", "units", func(t *Totals) float64 { return t.Cost.Units }, func(t *Totals) bool { return !priced(t) }},
	{
		"cost_no_cache", "usd", func(t *Totals) float64 { return t.USD.AmountNoCache },
		func(t *Totals) bool { return priced(t) && t.CachingUnknown > 0 },
	},
	{
		"cost_no_cache", "units", func(t *Totals) float64 { return t.Cost.UnitsNoCache },
		func(t *Totals) bool { return !priced(t) && t.CachingUnknown > 0 },
	},
	{"tokens", "tokens", func(t *Totals) float64 { return float64(t.Usage.Prompt + t.Usage.Output) }, nil},
	{"steps", "count", func(t *Totals) float64 { return float64(t.Steps) }, nil},
	{"latency", "ms", func(t *Totals) float64 { return t.LatencyMS / float64(max(t.Steps, 1)) }, nil},
	{"errors", unitShare, func(t *Totals) float64 { return float64(one(t.Errors > 0)) }, nil},
	{"repeated_actions", "count", func(t *Totals) float64 { return float64(t.Repeated) }, nil},
}

// tally accumulates both arms of one slice.
type tally struct{ on, off armTally }

type armTally struct {
	Arm
	samples [len(measures)]sample
}

func (t *tally) count(s *Session) {
	arm := &t.off
	if s.Arm == ArmOn {
		arm = &t.on
	}
	arm.Sessions++
	arm.Totals.Add(&s.Totals)
	if s.Outcome != nil {
		arm.Outcomes++
		arm.Successes += one(s.Outcome.Success)
	}
	for i, m := range measures {
		arm.samples[i].observe(m.of(&s.Totals))
	}
}

func (a *armTally) success() sample {
	return sample{n: float64(a.Outcomes), mean: float64(a.Successes) / float64(max(a.Outcomes, 1))}
}

func (t *tally) arms() map[string]*Arm { return map[string]*Arm{ArmOn: &t.on.Arm, ArmOff: &t.off.Arm} }

func (t *tally) metrics() []Metric {
	var both Totals
	both.Add(&t.on.Totals)
	both.Add(&t.off.Totals)
	metrics := []Metric{t.success()}
	for i, m := range measures {
		if m.shown == nil || m.shown(&both) {
			metrics = append(metrics, compareSamples(m.name, m.unit, t.on.samples[i], t.off.samples[i]))
		}
	}
	return metrics
}

func (t *tally) success() Metric {
	return compareSamples("success", unitShare, t.on.success(), t.off.success())
}

func compareSamples(name, unit string, on, off sample) Metric {
	m := Metric{Name: name, Unit: unit, On: Mean{int64(on.n), on.mean}, Off: Mean{int64(off.n), off.mean}}
	if min(on.n, off.n) < minSessions {
		m.Finding = FindingTooEarly
		return m
	}
	m.Interval = new(meanDifference(on, off))
	if unit == unitShare {
		m.Interval = new(rateDifference(on, off))
	}
	switch {
	case m.Interval.Low > 0:
		m.Finding = FindingHigher
	case m.Interval.High < 0:
		m.Finding = FindingLower
	default:
		m.Finding = FindingUnclear
	}
	return m
}

func (t *tally) verdict(maxLoss, onShare float64) *Verdict {
	v := &Verdict{MaxLoss: maxLoss}
	switch interval := t.success().Interval; {
	case interval != nil && interval.Low > -maxLoss/100:
		v.Result = VerdictPass
	case interval != nil && interval.High < -maxLoss/100:
		v.Result = VerdictFail
	default:
		v.Result, v.MoreSessions = FindingTooEarly, moreSessions(t.on.success(), t.off.success(), onShare, maxLoss/100)
	}
	return v
}

package bench

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Parse(pageSource))

// The plot area within a chart's view box, which page.html sets to 520 by 280.
const (
	plotLeft, plotRight = 52.0, 500.0
	plotTop, plotBottom = 12.0, 240.0
	// mostPoints bounds a line's size on long runs.
	mostPoints = 250
)

type chart struct {
	Title, Across  string
	Lines          []line
	XTicks, YTicks []tick
}

type line struct {
	Arm string
	// Style numbers the arm's colour and dashes, the same in every report.
	Style  int
	Points []spot
	Marked bool
}

type spot struct{ X, Y float64 }

type tick struct {
	At    float64
	Label string
}

// Path is the line as an SVG list of points.
func (l line) Path() string {
	var b strings.Builder
	for _, p := range l.Points {
		fmt.Fprintf(&b, "%g,%g ", p.X, p.Y)
	}
	return b.String()
}

// WriteHTML writes the report as a page that needs no script and no network.
func (r *Report) WriteHTML(w io.Writer) error {
	var charts []chart
	if len(r.Settings.Steps) > 1 {
		charts = append(charts,
			r.byHorizon("Score by horizon", func(r Result) float64 { return r.Score }),
			r.byHorizon("Cost by horizon, with caching", func(r Result) float64 { return r.Cost }))
	}
	charts = append(charts,
		r.byStep("Score so far", func(p point) float64 { return p.Score }),
		r.byStep("Prompt tokens", func(p point) float64 { return float64(p.Prompt) }),
		r.byStep("Cost so far, with caching", func(p point) float64 { return p.Cost }),
		r.byStep("Cost so far, without caching", func(p point) float64 { return p.CostNoCache }))
	return page.Execute(w, map[string]any{
		"Env": r.Settings.Env, "Heading": r.heading(), "Remarks": r.remarks(), "Charts": charts,
		"Legend": charts[0].Lines, "Tables": [][][]string{r.resultRows(), r.patchRows()},
	})
}

func (r *Report) byHorizon(title string, of func(Result) float64) chart {
	return r.plot(title, "steps in the run", func(result Result) []spot { return []spot{{float64(result.Steps), of(result)}} })
}

func (r *Report) byStep(title string, of func(point) float64) chart {
	longest := r.Settings.longest()
	return r.plot(title, fmt.Sprintf("step of %d", longest), func(result Result) (spots []spot) {
		stride := 1 + len(result.curve)/mostPoints
		for i, p := range result.curve {
			if result.Steps == longest && (i%stride == 0 || i == len(result.curve)-1) {
				spots = append(spots, spot{float64(i + 1), of(p)})
			}
		}
		return spots
	})
}

// plot draws a line for each arm through the spots of its results.
func (r *Report) plot(title, across string, spotsOf func(Result) []spot) chart {
	c, most := chart{Title: title, Across: across}, spot{4, 1}
	for _, name := range r.Settings.Arms {
		l := line{Arm: name, Style: slices.Index(ArmNames(), name)}
		for _, result := range r.Results {
			if result.Arm == name {
				l.Points = append(l.Points, spotsOf(result)...)
			}
		}
		for _, p := range l.Points {
			most = spot{max(most.X, p.X), max(most.Y, p.Y)}
		}
		l.Marked = len(l.Points) <= 12
		c.Lines = append(c.Lines, l)
	}
	x, y := newAxis(most.X, plotLeft, plotRight), newAxis(most.Y, plotBottom, plotTop)
	for _, l := range c.Lines {
		for i, p := range l.Points {
			l.Points[i] = spot{x.place(p.X), y.place(p.Y)}
		}
	}
	c.XTicks, c.YTicks = x.ticks(), y.ticks()
	return c
}

// axis runs from 0 over a whole number of round intervals.
type axis struct{ interval, intervals, from, to float64 }

func newAxis(most, from, to float64) axis {
	const mostIntervals = 5
	unit := math.Pow(10, math.Floor(math.Log10(most/mostIntervals)))
	interval := unit
	for _, factor := range []float64{2, 5, 10} {
		if most/interval > mostIntervals {
			interval = factor * unit
		}
	}
	return axis{interval, math.Ceil(most / interval), from, to}
}

func (a axis) place(value float64) float64 {
	return math.Round(10*(a.from+(a.to-a.from)*value/(a.interval*a.intervals))) / 10
}

func (a axis) ticks() (ticks []tick) {
	for i := range int(a.intervals) + 1 {
		value := float64(i) * a.interval
		label := fmt.Sprintf("%.3g", value)
		if value >= 1000 {
			label = strings.ReplaceAll(humanize.SIWithDigits(value, 1, ""), " ", "")
		}
		ticks = append(ticks, tick{a.place(value), label})
	}
	return ticks
}

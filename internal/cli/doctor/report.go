package doctor

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/stateproxy/stateproxy/internal/cli/display"
	"github.com/stateproxy/stateproxy/proxy"
)

// Status is how a check went.
type Status string

// The statuses.
const (
	Passed   Status = "ok"
	Doubtful Status = "warn"
	Failed   Status = "fail"
)

// finding keeps the doctor's own words apart from those of the endpoint or the
// model, which may hold anything and so never reach an Attachment.
type finding struct {
	status      Status
	words, said string
}

func passed(format string, values ...any) finding {
	return finding{status: Passed, words: fmt.Sprintf(format, values...)}
}

func doubtful(format string, values ...any) finding {
	return finding{status: Doubtful, words: fmt.Sprintf(format, values...)}
}

func failed(format string, values ...any) finding {
	return finding{status: Failed, words: fmt.Sprintf(format, values...)}
}

// mishap is a request that failed, in the two kinds of words.
type mishap struct{ words, said string }

func (m *mishap) Error() string { return join(m.words, m.said) }

// because adds a cause. Only a mishap has words that are known to be the doctor's.
func (f finding) because(err error) finding {
	f.said = err.Error()
	if m, ok := errors.AsType[*mishap](err); ok {
		f.words, f.said = join(f.words, m.words), m.said
	}
	return f
}

func join(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + ": " + second
}

// Check is one finding.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// ownWords is Detail without what it quotes.
	ownWords string
}

// Report is all the findings. Mode is empty if the endpoint does not answer.
type Report struct {
	Checks []Check    `json:"checks"`
	Mode   proxy.Mode `json:"mode"`
	Why    string     `json:"why"`
	Calls  int64      `json:"calls"`
	Tokens int64      `json:"tokens"`

	subject Subject
	trace   []Call
}

// Subject is what was tried. Host is all that it has of the upstream's URL, as
// any other part may hold a key.
type Subject struct {
	Host      string `json:"host"`
	API       string `json:"api"`
	Model     string `json:"model"`
	FoldModel string `json:"fold_model,omitzero"`
}

// Attachment is a report that quotes nothing, for others to read.
type Attachment struct {
	Subject
	Report
	Trace []Call `json:"trace"`
}

// Attachment leaves out all that the endpoint and the model wrote.
func (r *Report) Attachment() Attachment {
	a := Attachment{Subject: r.subject, Report: *r, Trace: r.trace}
	a.Checks = slices.Clone(r.Checks)
	for i, check := range a.Checks {
		a.Checks[i].Detail = check.ownWords
	}
	return a
}

// Write prints the report for a person.
func (r *Report) Write(w io.Writer) error {
	var rows [][]string
	for _, check := range r.Checks {
		rows = append(rows, []string{string(check.Status), check.Name, check.Detail})
	}
	if err := display.Table(w, rows); err != nil || r.Mode == "" {
		return err
	}
	_, err := fmt.Fprintf(w, "\nRecommended: --mode %s (%s).\nThis took %d calls and %d tokens.\n", r.Mode, r.Why, r.Calls, r.Tokens)
	return err
}

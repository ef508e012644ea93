package skilltool

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize/english"
)

// Table is the text of skills list.
func Table(infos []Info) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "NAME\tSTATE KEPT BY\tMODE\tDESCRIPTION")
	for _, info := range infos {
		sentence, _, _ := strings.Cut(strings.Join(strings.Fields(info.Description), " "), ". ")
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", info.Name, info.State, cmp.Or(info.Mode, "-"), strings.TrimSuffix(sentence, "."))
	}
	// A strings.Builder takes every write.
	_ = w.Flush()
	return printable(b.String())
}

// String is the text of skills show.
func (info Info) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s, version %s\n%s\n\n", info.Name, info.Version, info.Description)
	keep := "-"
	if info.Keep != nil {
		keep = fmt.Sprint(*info.Keep)
	}
	for _, row := range [][2]any{
		{"folder", cmp.Or(info.Folder, "-")}, {"state kept by", info.State}, {"mode", cmp.Or(info.Mode, "-")}, {"keep", keep},
		{"max bytes", info.MaxBytes}, {"recall", info.Recall}, {"index", info.Index}, {"guards", info.Guarded}, {"initial state", string(info.Initial)},
	} {
		fmt.Fprintf(&b, "%-14s %v\n", row[0], row[1])
	}
	fmt.Fprintf(&b, "\nThe model is told (%d tokens):\n\n%s\n", info.Tokens, info.Instructions)
	return printable(b.String())
}

// Report is the text of skills check.
func Report(verdicts []Verdict) string {
	var b strings.Builder
	for _, v := range verdicts {
		if v.Error != "" {
			fmt.Fprintf(&b, "error    %s\n", v.Error)
			continue
		}
		outcome := "ok"
		if v.fails() {
			outcome = "fails"
		}
		fmt.Fprintf(&b, "%-8s %s, version %s", outcome, v.Name, v.Version)
		if t := v.Against; t != nil {
			fmt.Fprintf(&b, ", on %s of %s", english.Plural(t.Exchanges, "exchange", ""), english.Plural(t.Runs, "run", ""))
		}
		b.WriteString("\n" + v.Against.String())
		for _, warning := range v.Warnings {
			fmt.Fprintf(&b, "warning  %s\n", warning)
		}
	}
	return printable(b.String())
}

// String has a line for each finding. It is empty for no trial.
func (t *Trial) String() string {
	if t == nil {
		return ""
	}
	var b strings.Builder
	for _, finding := range t.Errors {
		fmt.Fprintf(&b, "error    %s\n", finding)
	}
	for _, finding := range t.Warnings {
		fmt.Fprintf(&b, "warning  %s\n", finding)
	}
	return printable(b.String())
}

// printable keeps a downloaded skill's text from controlling the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

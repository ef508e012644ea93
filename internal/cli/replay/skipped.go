package replay

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/stateproxy/stateproxy/internal/cli/display"
	"github.com/stateproxy/stateproxy/internal/cli/logs"
)

// Skipped is what could not be read of one file.
type Skipped struct {
	File string `json:"file"`
	// Unit is "line", "call" or "file".
	Unit  string `json:"unit"`
	Count int    `json:"count"`
	// Problem names the place and the cause of the first.
	Problem string `json:"problem"`
}

// Omissions are all that was skipped.
type Omissions []Skipped

func (r *Recordings) skip(path, unit string, skips []logs.Skip) {
	if len(skips) > 0 {
		problem := fmt.Sprintf("%s:%d: %s", path, skips[0].Line, skips[0].Reason)
		r.Skipped = append(r.Skipped, Skipped{path, unit, len(skips), problem})
	}
}

// String has a line for each file, and is empty if nothing was skipped.
func (o Omissions) String() string {
	var b strings.Builder
	for _, s := range o[:min(len(o), maxProblems)] {
		from := ""
		if s.Count > 1 {
			from = ", the first at"
		}
		fmt.Fprintf(&b, "Skipped %s%s: %s\n", english.Plural(s.Count, s.Unit, ""), from, display.Text(s.Problem))
	}
	if more := len(o) - maxProblems; more > 0 {
		fmt.Fprintf(&b, "Skipped all or part of %d more files.\n", more)
	}
	return b.String()
}

package report

import "github.com/stateproxy/stateproxy/baseline"

// TotalsRows gives steps, tokens and savings as rows of label and value.
func TotalsRows(t *baseline.Totals) [][]string { return totalsRows(t) }

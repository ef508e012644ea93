package compactor

import "github.com/stateproxy/stateproxy/baseline"

// Account decides when a fold pays. Keeping droppable history costs rent at
// every call; a fold is due once that rent has reached the fold's whole cost.
// Amounts are in units of one uncached input token.
type Account struct {
	Rent float64 `json:"rent,omitzero"`
	// Debt is the part of earlier folds that their cuts have not yet paid back.
	// No fold is due while there is any, so a run that stops at any point has
	// cost at most one fold more than pass-through.
	Debt float64 `json:"debt,omitzero"`
	// FoldOutput is the size of the last fold's answer.
	FoldOutput int `json:"fold_output,omitzero"`
}

// Standing is where a conversation stands at one request.
type Standing struct {
	Prices baseline.Prices
	Limits Limits
	// Cut is how many exchanges the request leaves out, and Notes the tokens
	// that it has in their place.
	Cut, Notes int
}

// What a fold is taken to produce until one has been seen, and what the text
// around Σ and the closing message add. The first two were measured on folds
// by a frontier model.
const (
	AssumedFoldOutput  = 850
	AssumedStateTokens = 1300
	notesOverhead      = 550
	closingTokens      = 100
)

// Quote is what a fold of the current request would drop and cost.
type Quote struct {
	// Cut is where the next request would be cut, and Notes its notes' size.
	Cut, Notes int
	Droppable  int
	// Call is the price of the fold call, and Cost adds the tokens that the
	// cut makes uncached.
	Call, Cost float64
}

// Charge books one request that extends the one before.
func (a *Account) Charge(c *Conversation, s Standing) {
	droppable := c.Tokens(s.Cut, c.CutPoint(c.Len(), c.Len(), s.Limits))
	a.Rent += s.Prices.Read * float64(droppable)
	if s.Cut > 0 {
		a.Debt -= s.Prices.Read * float64(c.Tokens(0, s.Cut)-s.Notes)
	}
}

// Quote prices a fold of the current request.
func (a *Account) Quote(c *Conversation, s Standing) Quote {
	n := c.Len()
	q := Quote{Cut: max(s.Cut, c.CutPoint(n+1, n, s.Limits)), Notes: s.Notes}
	q.Droppable = c.Tokens(s.Cut, q.Cut)
	// A short history cannot yield a long patch.
	output, closing := min(AssumedFoldOutput, q.Droppable/10), closingTokens
	if a.FoldOutput > 0 {
		output = a.FoldOutput
	}
	if s.Notes == 0 {
		q.Notes = min(AssumedStateTokens, q.Droppable/8) + notesOverhead
		closing += notesOverhead / 2
	}
	p := s.Prices
	prompt := c.ProcedureTokens() + s.Notes + c.Tokens(s.Cut, n)
	q.Call = p.Read*float64(prompt) + p.Write*float64(closing) + p.Output*float64(output)
	q.Cost = q.Call + (p.Write-p.Read)*float64(q.Notes+c.Tokens(q.Cut, n))
	return q
}

// Due reports whether the quoted fold should be made now.
func (a *Account) Due(q Quote, s Standing) bool {
	return q.Droppable >= s.Limits.FoldAfter && q.Droppable > q.Notes-s.Notes && a.Rent >= q.Cost && a.Debt <= 0
}

// Pay books a fold that has been started.
func (a *Account) Pay(q Quote) { a.Rent, a.Debt = 0, a.Debt+q.Cost }

// Refund takes back the part of Pay that a failed fold did not spend. The rent
// it restores lets the fold be tried again as soon as its back-off ends.
func (a *Account) Refund(cost, spent float64) {
	a.Debt -= cost
	a.Rent += cost - spent
}

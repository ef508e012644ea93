package compactor

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stateproxy/stateproxy/baseline"
)

// sizedRun is a run given by token counts alone.
type sizedRun struct {
	procedure int
	exchanges []int
	prices    baseline.Prices
	foldAfter int
	// foldOutput is what each fold really writes.
	foldOutput int
}

func steadyRun(procedure, exchange, steps int) sizedRun {
	return sizedRun{procedure, slices.Repeat([]int{exchange}, steps), baseline.Prices{Read: 0.1, Write: 1.25, Output: 5}, 16000, AssumedFoldOutput}
}

func (r sizedRun) request(n int) *Conversation {
	c := &Conversation{}
	add := func(role Role, tokens int) {
		m := Message{Summary: &Summary{Role: role}}
		m.tokens.Store(int32(tokens))
		c.Messages = append(c.Messages, m)
	}
	add(User, r.procedure)
	for _, size := range r.exchanges[:n] {
		add(Assistant, 10)
		add(Tool, size-10)
	}
	c.Split(0)
	return c
}

// sizedBill is kept apart from the account, with a cache that holds the previous prompt.
type sizedBill struct {
	folds []int
	// paid and passthrough are totals after each call, and dearestFold the most that one fold has cost by then.
	paid, passthrough, dearestFold []float64
}

func (r sizedRun) play() (b sizedBill) {
	var account Account
	var paid, passthrough, dearest float64
	p := r.prices
	s := Standing{Prices: p, Limits: Limits{Keep: 3, KeepTokens: Unlimited, FoldAfter: r.foldAfter}}
	cached, before := 0, 0
	for n := range len(r.exchanges) + 1 {
		c := r.request(n)
		prompt := r.procedure + s.Notes + c.Tokens(s.Cut, n)
		paid += p.Read*float64(cached) + p.Write*float64(prompt-cached) + p.Output*10
		passthrough += p.Read*float64(before) + p.Write*float64(c.TotalTokens()-before) + p.Output*10
		cached, before = prompt, c.TotalTokens()
		account.Charge(c, s)
		if q := account.Quote(c, s); account.Due(q, s) {
			call := p.Read*float64(prompt) + p.Write*closingTokens + p.Output*float64(r.foldOutput)
			account.Pay(q)
			account.Settle(call)
			s.Cut, s.Notes, cached = q.Cut, q.Notes, r.procedure
			paid, dearest = paid+call, max(dearest, call+(p.Write-p.Read)*float64(q.Notes+c.Tokens(q.Cut, n)))
			b.folds = append(b.folds, n)
		}
		b.paid, b.passthrough, b.dearestFold = append(b.paid, paid), append(b.passthrough, passthrough), append(b.dearestFold, dearest)
	}
	return b
}

func TestNoStopCostsMoreThanPassthroughAndOneFold(t *testing.T) {
	random, folds := rand.New(rand.NewPCG(1, 1)), 0
	for trial := range 150 {
		r := steadyRun(500+random.IntN(40000), 0, 80)
		for i := range r.exchanges {
			r.exchanges[i] = 20 + random.IntN(30<<random.IntN(10))
		}
		r.prices.Read = []float64{0.025, 0.1, 0.5}[trial%3]
		r.foldAfter, r.foldOutput = []int{500, 16000}[trial%2], []int{850, 850, 850, 850, 9000}[trial%5]
		b := r.play()
		for n := range b.paid {
			if excess := b.paid[n] - b.passthrough[n]; excess > b.dearestFold[n]+1 {
				t.Fatalf("trial %d, call %d: %.0f above pass-through, and a fold is %.0f", trial, n, excess, b.dearestFold[n])
			}
			settled := !slices.Contains(b.folds, n)
			if r.foldAfter == 16000 && r.foldOutput == 850 && settled && b.paid[n] > (1+maxLoss)*b.passthrough[n] {
				t.Fatalf("trial %d, call %d: %.3f of pass-through", trial, n, b.paid[n]/b.passthrough[n])
			}
		}
		folds += len(b.folds)
	}
	if folds < 150 {
		t.Errorf("only %d folds were tried", folds)
	}
}

func TestALongRunSavesMostOfItsBill(t *testing.T) {
	b := steadyRun(10000, 800, 200).play()
	if share := b.paid[200] / b.passthrough[200]; share > 0.4 {
		t.Errorf("%.2f of pass-through, with folds after %v", share, b.folds)
	}
}

func TestTheThresholdDecidesWhetherSmallExchangesFold(t *testing.T) {
	for _, size := range []int{60, 150, 350} {
		r := steadyRun(200, size, 40)
		if folds := r.play().folds; len(folds) > 0 {
			t.Errorf("%d tokens a step: folds after %v, below the threshold", size, folds)
		}
		if r.foldAfter = 500; len(r.play().folds) == 0 {
			t.Errorf("%d tokens a step: no fold at a threshold of 500", size)
		}
	}
}

func TestAFoldWaitsForALargeResultToLeaveTheKeptOnes(t *testing.T) {
	r := steadyRun(30000, 800, 80)
	due := r.play().folds[1]
	r.exchanges[due-1] = 2500
	if got := r.play().folds[1]; got != due+2 {
		t.Errorf("a large exchange %d moved the fold to %d, want %d", due, got, due+2)
	}
}

func TestALargeResultIsFoldedAsSoonAsItCanGo(t *testing.T) {
	r := steadyRun(30000, 100, 80)
	r.exchanges[49] = 30000
	if folds := r.play().folds; !slices.Equal(folds, []int{52}) {
		t.Errorf("folds after %v, want 52", folds)
	}
}

func TestACutThatLosesMoneyDoesNotBlockTheNextFold(t *testing.T) {
	r := steadyRun(1000, 300, 60)
	for notes, want := range map[int]bool{1900: true, 900: false} {
		s := Standing{Prices: r.prices, Limits: Limits{Keep: 3, KeepTokens: Unlimited, FoldAfter: 500}, Cut: 4, Notes: notes}
		account := Account{Debt: 7000}
		for n := 7; n <= 60; n++ {
			account.Charge(r.request(n), s)
		}
		if due := account.Due(account.Quote(r.request(60), s), s); due != want {
			t.Errorf("notes of %d tokens for 1,200 cut: due is %v with %+v", notes, due, account)
		}
	}
}

func TestARefundedFoldIsDueAgain(t *testing.T) {
	r := steadyRun(30000, 800, 40)
	s := Standing{Prices: r.prices, Limits: Limits{Keep: 3, KeepTokens: Unlimited, FoldAfter: r.foldAfter}}
	var account Account
	for n := 1; n <= 40; n++ {
		account.Charge(r.request(n), s)
	}
	q := account.Quote(r.request(40), s)
	if account.Pay(q); account.Due(q, s) {
		t.Error("a fold is due just after one was paid for")
	}
	if account.Refund(q.Cost, 0); !account.Due(q, s) {
		t.Errorf("no fold is due after a refund: %+v", account)
	}
}

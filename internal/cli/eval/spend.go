package eval

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/step/tariff"
)

// Spend is what calls to the real model use. USD is 0 where its price is not known.
type Spend struct {
	Calls  int     `json:"calls"`
	Prompt int64   `json:"prompt_tokens"`
	Output int64   `json:"output_tokens"`
	USD    float64 `json:"usd,omitzero"`
}

func spendOf(prices tariff.Tariff, usage baseline.Usage) Spend {
	return Spend{1, usage.Prompt, usage.Output, prices.Units(usage) * prices.InputUSD / 1e6}
}

// uncached is the cost of a call that reads no cache.
func uncached(prices tariff.Tariff, prompt, output int) Spend {
	usage := baseline.Usage{Prompt: int64(prompt), Output: int64(output)}
	if prices.Write > 1 {
		usage.Written = usage.Prompt
	}
	return spendOf(prices, usage)
}

func (s *Spend) add(other Spend) {
	s.Calls += other.Calls
	s.Prompt += other.Prompt
	s.Output += other.Output
	s.USD += other.USD
}

func (s Spend) String() string {
	text := fmt.Sprintf("%s, %s tokens in and %s out", plural(s.Calls, "call"), humanize.Comma(s.Prompt), humanize.Comma(s.Output))
	if s.USD > 0 {
		text += fmt.Sprintf(", $%.2f", math.Ceil(s.USD*100)/100)
	}
	return text
}

// Budget is a flag in dollars or in tokens. The zero value is no limit.
type Budget struct{ usd, tokens float64 }

// Set implements pflag.Value.
func (b *Budget) Set(text string) error {
	number, inTokens := strings.CutSuffix(strings.TrimSpace(text), "tokens")
	amount, unit, err := humanize.ParseSI(strings.TrimSpace(strings.Replace(strings.TrimPrefix(number, "$"), "K", "k", 1)))
	if err != nil || unit != "" || amount <= 0 {
		return errors.New("give dollars, as in 5, or tokens, as in 2Mtokens")
	}
	*b = Budget{usd: amount}
	if inTokens {
		*b = Budget{tokens: amount}
	}
	return nil
}

// Type implements pflag.Value.
func (*Budget) Type() string { return "amount" }

func (b *Budget) String() string {
	switch {
	case b.tokens > 0:
		return humanize.Comma(int64(b.tokens)) + " tokens"
	case b.usd > 0:
		return "$" + humanize.Ftoa(b.usd)
	}
	return ""
}

func (b *Budget) allows(s Spend) bool {
	return (b.usd == 0 || s.USD <= b.usd) && (b.tokens == 0 || float64(s.Prompt+s.Output) <= b.tokens)
}

var errBudget = errors.New("the next call would pass the budget")

// purse sets aside each call's likely cost before it is made.
type purse struct {
	budget Budget

	mu    sync.Mutex
	spent Spend
	held  map[string]Spend
}

func (p *purse) hold(key string, likely Spend) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	total := p.spent
	total.add(likely)
	for _, held := range p.held {
		total.add(held)
	}
	if !p.budget.allows(total) {
		return errBudget
	}
	p.held[key] = likely
	return nil
}

func (p *purse) settle(key string, cost Spend) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.held, key)
	p.spent.add(cost)
}

func (p *purse) total() Spend {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.spent
}

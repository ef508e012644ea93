package baseline

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Prices are relative to one uncached input token.
type Prices struct {
	Read, Write, Output float64
	// InputUSD is the price of a million input tokens, or 0 if it is not known.
	InputUSD float64
}

// Units is what usage costs, in uncached input tokens.
func (p Prices) Units(u Usage) float64 {
	return float64(u.Prompt-u.Cached-u.Written) + p.Read*float64(u.Cached) + p.Write*float64(u.Written) + p.Output*float64(u.Output)
}

// usualPrices serve models that the table lacks. They have no dollar figure.
var usualPrices = Prices{Read: 0.1, Write: 1.25, Output: 5}

// priceTable has list prices of the lowest context tier, as of August 2026,
// from pydantic/genai-prices (MIT) and, for Opus 5.5 and Fable 5.1, Anthropic's
// price list. A dollar figure belongs to that exact model; other members of its
// family get the ratios alone. The first match wins.
var priceTable = []struct {
	model  string
	prices Prices
}{
	{"gpt-4o", Prices{0.5, 1, 4, 2.50}},
	{"gpt-4-1", Prices{0.25, 1, 4, 2.00}},
	{"gpt-5-6-sol", Prices{0.1, 1.25, 6, 5.00}},
	{"gpt-5-6", Prices{0.1, 1.25, 6, 0}},
	{"gpt-5-5", Prices{0.1, 1, 6, 5.00}},
	{"gpt-5", Prices{0.1, 1, 8, 1.25}},
	{"claude-haiku-4-5", Prices{0.1, 1.25, 5, 1.00}},
	{"claude-opus-5-5", Prices{0.05, 1.25, 5, 4.00}},
	{"claude-opus-5", Prices{0.1, 1.25, 5, 5.00}},
	{"claude-fable-5-1", Prices{0.025, 1.25, 5, 10.00}},
	{"gemini-3-1-pro", Prices{0.1, 1, 6, 2.00}},
	{"gemini-3-5-flash", Prices{0.1, 1, 6, 1.50}},
	{"gemini", Prices{0.1, 1, 6, 0}},
	{"deepseek-v4-flash", Prices{0.02, 1, 2, 0.14}},
	{"deepseek-v4-pro", Prices{0.008, 1, 2, 0.435}},
}

// PricesFor looks a model up in the built-in table.
func PricesFor(model string) Prices {
	name := strings.ReplaceAll(strings.ToLower(model[strings.LastIndexByte(model, '/')+1:]), ".", "-")
	for _, row := range priceTable {
		suffix, ok := strings.CutPrefix(name, row.model)
		if !ok || suffix != "" && suffix[0] != '-' {
			continue
		}
		prices := row.prices
		if dated := strings.HasPrefix(suffix, "-20") && strings.Trim(suffix, "-0123456789") == ""; suffix != "" && !dated {
			prices.InputUSD = 0
		}
		return prices
	}
	return usualPrices
}

// ParsePrices reads "read=0.1,write=1.25,output=5". An optional input=2.50 is
// the dollar price of a million input tokens. Ratios left out take those values.
func ParsePrices(text string) (Prices, error) {
	p := usualPrices
	fields := map[string]*float64{"read": &p.Read, "write": &p.Write, "output": &p.Output, "input": &p.InputUSD}
	for setting := range strings.SplitSeq(text, ",") {
		name, number, _ := strings.Cut(setting, "=")
		field := fields[strings.TrimSpace(name)]
		if field == nil {
			return Prices{}, fmt.Errorf("%q is not a price; write read=0.1,write=1.25,output=5, and input=DOLLARS per million if known", setting)
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if err != nil || value < 0 || math.IsNaN(value) || math.IsInf(value, 0) {
			return Prices{}, fmt.Errorf("price %q needs a number that is 0 or more, as in %s=1.5", setting, strings.TrimSpace(name))
		}
		*field = value
	}
	if p.Read > p.Write {
		return Prices{}, fmt.Errorf("read=%g is above write=%g; prices are relative to input, so a cached read is at most 1", p.Read, p.Write)
	}
	if p.Read == 1 && !strings.Contains(text, "write") {
		p.Write = 1 // a cache that saves nothing is no cache, and has no fee
	}
	return p, nil
}

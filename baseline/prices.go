package baseline

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/stateproxy/stateproxy/internal/catalog"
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

// PricesFor looks a model up in the built-in table, and gives its list prices
// for prompts below any long-context tier.
func PricesFor(model string) Prices {
	if listed := catalog.Find(model); listed.Input > 0 {
		return Prices(listed.Ratios())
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

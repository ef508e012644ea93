// Package catalog has the list prices and windows of hosted models, and finds
// a model in it under the names that gateways give it.
package catalog

//go:generate go run ./generate models.jsonl

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"math"
	"sync"
)

// Rates are in dollars per million tokens.
type Rates struct {
	Input float64 `json:"input"`
	Read  float64 `json:"read"`
	Write float64 `json:"write"`
	// WriteHour is for a cache entry that lasts an hour, and is 0 where there is none.
	WriteHour float64 `json:"write_hour,omitzero"`
	Output    float64 `json:"output"`
}

// Ratios are rates relative to input. They convert to baseline.Prices.
type Ratios struct{ Read, Write, Output, InputUSD float64 }

// Ratios are rounded, so that 0.3 over 3 is 0.1.
func (r Rates) Ratios() Ratios {
	ratio := func(rate float64) float64 { return math.Round(rate/r.Input*1e6) / 1e6 }
	return Ratios{Read: ratio(r.Read), Write: ratio(r.Write), Output: ratio(r.Output), InputUSD: r.Input}
}

// Model is one line of the table.
type Model struct {
	// Name comes first, so that the table can be indexed without being decoded.
	Name string `json:"name"`
	// Window is the most input that the vendor's own API takes, or 0.
	Window int `json:"window,omitzero"`
	// OpenWeights is set where anyone may serve the model, with any window.
	OpenWeights bool `json:"open_weights,omitzero"`
	Rates
	// Long is the price of the whole call once its prompt is above LongAbove tokens.
	LongAbove int   `json:"long_above,omitzero"`
	Long      Rates `json:"long,omitzero"`
}

// Source is the first line of the table.
type Source struct {
	Source  string `json:"source"`
	Version string `json:"version"`
	Date    string `json:"date"`
}

//go:embed models.jsonl
var table []byte

var lines = sync.OnceValue(func() map[string][]byte {
	byName := map[string][]byte{}
	for line := range bytes.Lines(table) {
		if rest, isModel := bytes.CutPrefix(line, []byte(`{"name":"`)); isModel {
			name, _, _ := bytes.Cut(rest, []byte(`"`))
			byName[string(name)] = line
		}
	}
	return byName
})

// Find returns the model that a name stands for, or the zero Model.
func Find(name string) Model { return Resolve(name).Model }

func find(n Name) Model {
	for _, spelling := range n.Spellings {
		var model Model
		if json.Unmarshal(lines()[spelling], &model) != nil {
			continue
		}
		// Under another host's prefix, open weights have that host's price.
		if model.OpenWeights && n.Prefix != "" && !n.ByVendor() {
			break
		}
		return model
	}
	return Model{}
}

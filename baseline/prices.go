package baseline

// Prices are relative to one uncached input token.
type Prices struct {
	Read, Write, Output float64
	// InputUSD is the price of a million input tokens, or 0 if it is not known.
	InputUSD float64
}

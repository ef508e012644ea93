package wire

// Usage is what a provider counted. Prompt is 0 if it gave no count. Prompt
// includes Cached and Written, also where the provider lists them apart.
type Usage struct {
	Prompt, Cached, Written, Output int
	HasCached, HasWritten           bool
	// WrittenForAnHour is the part of Written that has the longer, dearer lifetime.
	WrittenForAnHour int
	// Apart is set where the provider's own prompt count left them out.
	Apart bool
}

// Reconciled adds the cache's tokens to a prompt count that provably lacks
// them. total is the provider's sum of input and output, or 0.
func (u Usage) Reconciled(total int) Usage {
	cache := u.Cached + u.Written
	if cache > 0 && (u.Cached > u.Prompt || total == u.Prompt+cache+u.Output) {
		u.Prompt, u.Apart = u.Prompt+cache, true
	}
	return u
}

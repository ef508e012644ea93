// Package contract is the agreement between the proxy and a model about Σ, the
// execution state: the text that explains it, how a patch is found in a reply,
// how it is merged, and what makes the result valid. It does no I/O.
package contract

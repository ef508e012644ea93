// Package providers tests the proxy from outside, over HTTP, against simulated
// providers. docs/providers.md describes the behaviour that it covers.
package providers

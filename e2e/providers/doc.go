// Package providers tests the proxy from outside, over HTTP, against simulated
// providers. A test is named after the rules in docs/testing.md and
// docs/providers.md that it covers.
package providers

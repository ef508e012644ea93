// Package faults tests the real binary in operation: under faults, at its
// limits and while it stops. Run it with `make test-faults`.
package faults

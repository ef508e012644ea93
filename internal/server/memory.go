package server

import (
	"math"
	"runtime/debug"
)

// LeaveHeadroom has the collector aim an eighth below GOMEMLIMIT, if that is set.
// The chart sets it to the container's limit, but Go treats it as soft, and
// counts neither the program's code nor SQLite's memory.
func LeaveHeadroom() {
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		debug.SetMemoryLimit(limit - limit/8)
	}
}

package proxy_test

import (
	"flag"
	"testing"

	"github.com/stateproxy/stateproxy/internal/testkit/testagent"
)

// With -short the shared tests use one protocol. That is for the race detector:
// it is slow, and the goroutines and locks are the same for every protocol.
func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() {
		testagent.Protocols = testagent.Protocols[:1]
	}
	m.Run()
}

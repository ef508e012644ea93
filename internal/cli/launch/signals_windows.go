package launch

import (
	"os"
	"syscall"
)

var forwarded = []os.Signal{os.Interrupt, syscall.SIGTERM}

// sentByTerminal is always true, since a console tells every attached process itself.
func sentByTerminal(os.Signal) bool { return true }

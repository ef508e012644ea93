package skills

import (
	"fmt"
	"strings"

	"github.com/stateproxy/stateproxy/contract"
)

const (
	maxViolations   = 20
	maxViolationLen = 400
)

// faults gathers violations, within bounds that keep a repair prompt small.
type faults struct {
	contract.Rejection
	omitted int
}

func (f *faults) add(fault string, violations ...string) {
	for i, violation := range violations {
		if f.Fault == "" {
			f.Fault = fault
		}
		// The first of each batch is kept, so that one kind cannot hide another.
		if i > 0 && len(f.Violations) >= maxViolations || len(f.Violations) >= 2*maxViolations {
			f.omitted++
			continue
		}
		f.Violations = append(f.Violations, clip(violation))
	}
}

func (f *faults) rejection() *contract.Rejection {
	if f.Fault == "" {
		return nil
	}
	if f.omitted > 0 {
		f.Violations = append(f.Violations, fmt.Sprintf("and %d more like these", f.omitted))
	}
	return &f.Rejection
}

// clip keeps both ends of a message: the place, and the fix.
func clip(message string) string {
	if len(message) <= maxViolationLen {
		return message
	}
	const half = maxViolationLen / 2
	return strings.ToValidUTF8(message[:half]+"…"+message[len(message)-half:], "")
}

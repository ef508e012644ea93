package contract

import "strings"

// The faults for which a patch is rejected.
const (
	FaultSyntax    = "syntax"
	FaultSecret    = "secret"
	FaultImmutable = "immutable"
	FaultWipe      = "wipe"
	FaultSchema    = "schema"
	FaultSize      = "size"
	// FaultReducer is the skill's own: no other patch would fare better.
	FaultReducer = "reducer"
)

// Rejection says why a patch changed nothing.
type Rejection struct {
	// Fault is the kind of the first violation.
	Fault string
	// Violations are worded for the model that must correct them. Their order
	// is fixed, and they never quote a secret.
	Violations []string
}

// Error joins the violations.
func (r *Rejection) Error() string { return r.Fault + ": " + strings.Join(r.Violations, "; ") }

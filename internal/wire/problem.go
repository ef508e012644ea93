package wire

import (
	"fmt"
	"net/http"
)

// Problem is an error of the proxy's own, for the agent to read.
type Problem struct {
	Status        int
	Code, Message string
}

// NewProblem formats the message as fmt.Sprintf does.
func NewProblem(status int, code, format string, args ...any) *Problem {
	return &Problem{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func (p *Problem) Error() string { return p.Message }

// Write answers with the problem, in the endpoint's shape.
func (p *Problem) Write(w http.ResponseWriter, endpoint Endpoint) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if p.Status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(p.Status)
	_, _ = w.Write(append(endpoint.ErrorBody(p), '\n'))
}

package wire

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

// Problem is an error of the proxy's own, for the agent to read.
type Problem struct {
	Status        int
	Code, Message string
	// RetryAfter is how long a 503 asks the agent to wait. The least is a second.
	RetryAfter time.Duration
	// TooLong is set where a shorter history is the cure. Agents know that by
	// each provider's words, which ErrorBody then puts first.
	TooLong bool
}

// NewProblem formats the message as fmt.Sprintf does.
func NewProblem(status int, code, format string, args ...any) *Problem {
	return &Problem{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

// ContextTooLong is the error at which an agent compacts its own history.
func ContextTooLong(format string, args ...any) *Problem {
	return NewProblem(http.StatusBadRequest, "context_length_exceeded", format, args...).ForLength()
}

// ForLength sets TooLong, and returns p.
func (p *Problem) ForLength() *Problem {
	p.TooLong = true
	return p
}

func (p *Problem) Error() string { return p.Message }

// Write answers with the problem, in the endpoint's shape.
func (p *Problem) Write(w http.ResponseWriter, endpoint Endpoint) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if p.Status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", strconv.Itoa(max(1, int(math.Ceil(p.RetryAfter.Seconds())))))
	}
	w.WriteHeader(p.Status)
	_, _ = w.Write(append(endpoint.ErrorBody(p), '\n'))
}

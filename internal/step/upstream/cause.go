package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"

	"github.com/stateproxy/stateproxy/internal/step/provider"
	"github.com/stateproxy/stateproxy/internal/wire"
)

// CauseOf is a ledger row's Cause for a call that ended with err. It is empty
// where the status says as much. Providers quote prompts and keys in their
// errors, so an error only ever chooses among these words.
func CauseOf(err error) string {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return strings.ReplaceAll(problem.Code, "_", "-")
	}
	if RefusedFor(err, provider.TooLong) {
		return "too-long"
	}
	if errors.Is(err, ErrReportedFault) {
		return "error-in-reply"
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		if provider.LacksCredit(refusal.Body) {
			return "no-credit"
		}
		return ""
	}
	return causeInTransport(err)
}

func causeInTransport(err error) string {
	_, unknownHost := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	operation, isOperation := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
		return ""
	case errors.Is(err, context.Canceled):
		return "cancelled"
	case unknownHost:
		return "unknown-host"
	case untrusted:
		return "bad-certificate"
	case isOperation && operation.Op == "dial":
		return "no-connection"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	}
	return ""
}

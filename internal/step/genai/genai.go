// Package genai names a model call as OpenTelemetry's semantic conventions
// 1.41.0 do, for spans and metrics alike. It imports no SDK, so that programs
// that embed the proxy do not link one.
package genai

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/step/provider"
)

// Keys that callers set themselves.
const (
	Conversation attribute.Key = "gen_ai.conversation.id"
	TokenType    attribute.Key = "gen_ai.token.type"
	Error        attribute.Key = "error.type"
)

// Operation describes a call to a model. The provider's name stands for the
// API that is spoken, and the address says who serves it.
func Operation(model, protocol string, upstream *url.URL) []attribute.KeyValue {
	port, err := strconv.Atoi(upstream.Port())
	if err != nil {
		port = map[string]int{"http": 80, "https": 443}[upstream.Scheme]
	}
	return []attribute.KeyValue{
		attribute.String("gen_ai.operation.name", "chat"),
		attribute.String("gen_ai.provider.name", strings.ToLower(provider.VendorOfProtocol(protocol).Name)),
		attribute.String("gen_ai.request.model", model),
		attribute.String("server.address", upstream.Hostname()),
		attribute.Int("server.port", port),
	}
}

// HasUsage reports whether the provider counted the call's tokens. The
// conventions' names are not for estimates.
func HasUsage(row *baseline.Call) bool { return !row.Estimated && row.Usage != baseline.Usage{} }

// Usage is what the provider counted, and nothing that it did not.
func Usage(row *baseline.Call) []attribute.KeyValue {
	if !HasUsage(row) {
		return nil
	}
	usage := []attribute.KeyValue{
		attribute.Int64("gen_ai.usage.input_tokens", row.Usage.Prompt),
		attribute.Int64("gen_ai.usage.output_tokens", row.Usage.Output),
	}
	if row.CachingUnknown {
		return usage
	}
	return append(usage,
		attribute.Int64("gen_ai.usage.cache_read.input_tokens", row.Usage.Cached),
		attribute.Int64("gen_ai.usage.cache_creation.input_tokens", row.Usage.Written))
}

// ErrorType is one of a small set, and "" for a call that went well.
func ErrorType(row *baseline.Call) string {
	switch {
	case row.Status >= http.StatusBadRequest && http.StatusText(row.Status) != "":
		return strconv.Itoa(row.Status)
	case row.Status >= http.StatusBadRequest:
		return "_OTHER"
	case !row.Failed:
		return ""
	case row.Status == 0:
		return "no_response"
	}
	return "broken_reply"
}

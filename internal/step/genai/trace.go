package genai

import (
	"context"
	"net/http"
	"net/url"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/stateproxy/stateproxy/baseline"
)

// Tracer makes the spans of one route, which carry names and counts, and never a prompt, Σ or a key.
type Tracer struct {
	// Spans is nil where tracing is off.
	Spans    trace.Tracer
	Upstream *url.URL
}

// JoinTrace continues the agent's trace, if it sent one.
func JoinTrace(ctx context.Context, header http.Header) context.Context {
	if header["Traceparent"] == nil || trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(header))
}

// Propagate makes the current span the upstream's parent. Without a tracer the
// agent's own header passes through.
func (t Tracer) Propagate(ctx context.Context, header http.Header) {
	if t.Spans != nil {
		propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(header))
	}
}

// callSpan is the span of an upstream call.
type callSpan struct {
	trace.Span
	upstream *url.URL
	// parent, for the call that answers the agent, is the request's span.
	parent trace.Span
}

// Start begins a span. One of kind client stands for a call to the upstream.
func (t Tracer) Start(ctx context.Context, name string, kind trace.SpanKind) (context.Context, trace.Span) {
	if t.Spans == nil {
		return ctx, noop.Span{}
	}
	parent := trace.SpanFromContext(ctx)
	ctx, span := t.Spans.Start(ctx, name, trace.WithSpanKind(kind))
	if kind == trace.SpanKindClient {
		return ctx, callSpan{span, t.Upstream, parent}
	}
	return ctx, span
}

// Describe puts a ledger row on the span of its call or, if the request failed
// before any call, on that of the request.
func Describe(span trace.Span, row *baseline.Call) {
	if !span.IsRecording() {
		return
	}
	describeOutcome(span, row)
	call, isCall := span.(callSpan)
	if !isCall {
		return
	}
	span.SetAttributes(Operation(row.Model, row.Protocol, call.upstream)...)
	span.SetAttributes(Usage(row)...)
	span.SetAttributes(attribute.String("stateproxy.call", string(row.Kind)))
	if row.Status != 0 {
		span.SetAttributes(attribute.Int("http.response.status_code", row.Status))
	}
	if row.Change != nil {
		span.SetAttributes(attribute.String("stateproxy.patch", row.Change.Outcome))
	}
	if row.Kind == baseline.KindAgent {
		describeOutcome(call.parent, row)
		call.parent.SetAttributes(
			attribute.Int("stateproxy.exchanges", row.Layout.Exchanges),
			attribute.Int("stateproxy.exchanges_cut", row.Layout.Cut),
			attribute.Int64("stateproxy.input_tokens", row.Usage.Prompt),
			attribute.Int64("stateproxy.passthrough.input_tokens", row.Baseline.Prompt),
		)
	}
}

func describeOutcome(span trace.Span, row *baseline.Call) {
	errorType := ErrorType(row)
	for _, a := range []attribute.KeyValue{
		Conversation.String(row.Session),
		Error.String(errorType),
		attribute.String("stateproxy.route", row.Route),
		attribute.String("stateproxy.mode", row.Mode),
		attribute.String("stateproxy.arm", row.Arm),
		attribute.String("stateproxy.reason", row.Reason),
	} {
		if a.Value.AsString() != "" {
			span.SetAttributes(a)
		}
	}
	if errorType != "" {
		// No description: providers quote prompts and keys in their errors.
		span.SetStatus(codes.Error, "")
	}
}

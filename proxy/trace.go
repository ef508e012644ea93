package proxy

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/step/genai"
)

// Spans carry names and counts, and never a prompt, Σ or a key.

// joinTrace continues the agent's trace, if it sent one.
func joinTrace(ctx context.Context, header http.Header) context.Context {
	if header["Traceparent"] == nil || trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(header))
}

// propagate makes the current span the upstream's parent. Without a tracer the
// agent's own header passes through.
func (p *Proxy) propagate(ctx context.Context, header http.Header) {
	if p.config.Tracer != nil {
		propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(header))
	}
}

// callSpan is the span of an upstream call.
type callSpan struct {
	trace.Span
	proxy *Proxy
	// parent, for the call that answers the agent, is the request's span.
	parent trace.Span
}

func (p *Proxy) startSpan(ctx context.Context, name string, kind trace.SpanKind) (context.Context, trace.Span) {
	if p.config.Tracer == nil {
		return ctx, noop.Span{}
	}
	parent := trace.SpanFromContext(ctx)
	ctx, span := p.config.Tracer.Start(ctx, name, trace.WithSpanKind(kind))
	if kind == trace.SpanKindClient {
		return ctx, callSpan{span, p, parent}
	}
	return ctx, span
}

// describe puts a ledger row on the span of its call or, if the request failed
// before any call, on that of the request.
func describe(span trace.Span, row *baseline.Call) {
	if !span.IsRecording() {
		return
	}
	describeOutcome(span, row)
	call, isCall := span.(callSpan)
	if !isCall {
		return
	}
	span.SetAttributes(genai.Operation(row.Model, call.proxy.routes[row.Route].upstream)...)
	span.SetAttributes(genai.Usage(row)...)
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
	errorType := genai.ErrorType(row)
	for _, a := range []attribute.KeyValue{
		genai.Conversation.String(row.Session),
		genai.Error.String(errorType),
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

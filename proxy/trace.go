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

func (p *Proxy) startSpan(ctx context.Context, name string, kind trace.SpanKind) (context.Context, trace.Span) {
	if p.config.Tracer == nil {
		return ctx, noop.Span{}
	}
	return p.config.Tracer.Start(ctx, name, trace.WithSpanKind(kind))
}

// describe puts a ledger row on a span, under the GenAI semantic conventions.
func describe(span trace.Span, row *baseline.Call, host string) {
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(
		attribute.String("gen_ai.operation.name", "chat"),
		attribute.String("gen_ai.provider.name", "openai"),
		attribute.String("gen_ai.request.model", row.Model),
		attribute.String("gen_ai.conversation.id", row.Session),
		attribute.Int64("gen_ai.usage.input_tokens", row.Usage.Prompt),
		attribute.Int64("gen_ai.usage.output_tokens", row.Usage.Output),
		attribute.Int64("gen_ai.usage.cache_read.input_tokens", row.Usage.Cached),
		attribute.String("server.address", host),
		attribute.Int("http.response.status_code", row.Status),
		attribute.String("stateproxy.call", string(row.Kind)),
		attribute.String("stateproxy.route", row.Route),
		attribute.String("stateproxy.mode", row.Mode),
		attribute.String("stateproxy.reason", row.Reason),
		attribute.Int64("stateproxy.passthrough.input_tokens", row.Baseline.Prompt),
	)
	if row.Failed || row.Status >= http.StatusBadRequest {
		span.SetAttributes(attribute.String("error.type", "upstream_error"))
		span.SetStatus(codes.Error, "")
	}
}

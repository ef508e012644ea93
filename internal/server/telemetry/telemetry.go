// Package telemetry turns ledger rows into metrics, serves those to Prometheus,
// and exports them and the proxy's spans over OTLP where OTEL_* variables ask.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/stateproxy/stateproxy/baseline"
)

const (
	scope = "github.com/stateproxy/stateproxy"
	// schema is the release of the semantic conventions that names follow.
	schema = "https://opentelemetry.io/schemas/1.41.0"
	// flushTimeout is all that a collector that is down may add to a stop.
	flushTimeout = 3 * time.Second
)

// Telemetry belongs to one server. It installs no global provider.
type Telemetry struct {
	// Tracer is nil unless traces are exported.
	Tracer trace.Tracer
	// Metrics serves the Prometheus formats.
	Metrics http.Handler

	recorder    *recorder
	storeErrors metric.Int64Counter
	stops       []func(context.Context) error
}

// Start reads the OTEL_* variables. Other programs share them, so a value that
// cannot be used is a warning and not an error. upstreams has each route's URL.
func Start(ctx context.Context, log *slog.Logger, upstreams map[string]string) (*Telemetry, error) {
	traces, metrics := protocolFor("TRACES", log), protocolFor("METRICS", log)
	if traces != "" || metrics != "" {
		reportFaults(log)
	}
	t, service := &Telemetry{}, describeService(ctx)

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, fmt.Errorf("setting up /metrics: %w", err)
	}
	t.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

	// The recorder bounds the labels. The SDK's own limit would drop the route.
	options := []sdkmetric.Option{sdkmetric.WithResource(service), sdkmetric.WithReader(scraped), sdkmetric.WithCardinalityLimit(0)}
	if metrics != "" {
		exporter, err := metricExporter(ctx, metrics)
		if err != nil {
			return nil, fmt.Errorf("exporting metrics: %w; check the OTEL_EXPORTER_OTLP_* variables", err)
		}
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	meters := sdkmetric.NewMeterProvider(options...)
	t.stops = append(t.stops, meters.Shutdown)
	meter := meters.Meter(scope, metric.WithSchemaURL(schema))
	if t.recorder, err = newRecorder(meter, upstreams); err != nil {
		return nil, errors.Join(err, t.Stop(ctx))
	}
	if t.storeErrors, err = meter.Int64Counter("stateproxy.store.errors", metric.WithDescription("Reads and writes of the store that failed.")); err != nil {
		return nil, errors.Join(err, t.Stop(ctx))
	}

	if traces != "" {
		exporter, err := spanExporter(ctx, traces)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("exporting traces: %w; check the OTEL_EXPORTER_OTLP_* variables", err), t.Stop(ctx))
		}
		tracers := sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(exporter))
		t.Tracer, t.stops = tracers.Tracer(scope, trace.WithSchemaURL(schema)), append(t.stops, tracers.Shutdown)
	}
	return t, nil
}

// OnCall counts a ledger row. It does no I/O.
func (t *Telemetry) OnCall(row baseline.Call) { t.recorder.record(&row) }

// Stop sends what has not been exported yet.
func (t *Telemetry) Stop(ctx context.Context) (err error) {
	// A drain that ran out of time is when the last spans matter most.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	results := make(chan error)
	for _, stop := range t.stops {
		go func() { results <- stop(ctx) }()
	}
	for range t.stops {
		err = errors.Join(err, <-results)
	}
	if err != nil {
		return fmt.Errorf("the last telemetry was not exported: %w", err)
	}
	return nil
}

package telemetry

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	overHTTP = "http/protobuf"
	overGRPC = "grpc"
	// faultInterval spaces the warnings about a collector that is down.
	faultInterval = time.Minute
)

// protocolFor says how TRACES or METRICS are exported, or "" if they are not.
// The SDK alone would export to localhost with no variable set at all.
func protocolFor(signal string, log *slog.Logger) string {
	if choice("OTEL_SDK_DISABLED") == "true" {
		return ""
	}
	endpointName := mostSpecific(signal, "ENDPOINT")
	endpoint := strings.TrimSpace(os.Getenv(endpointName))
	exporterName := "OTEL_" + signal + "_EXPORTER"
	switch exporters := choice(exporterName); {
	case exporters == "" && endpoint == "", exporters == "none", exporters == "prometheus":
		return ""
	case exporters != "" && !slices.Contains(strings.Split(exporters, ","), "otlp"):
		log.Warn(exporterName+" is ignored; set it to otlp or none", "value", exporters)
		return ""
	}
	if u, err := url.Parse(endpoint); endpoint != "" && (err != nil || !slices.Contains([]string{"http", "https", "unix"}, u.Scheme)) {
		log.Warn(endpointName + " is not a URL, so no " + strings.ToLower(signal) + " are exported; write it as http://HOST:4318")
		return ""
	}
	protocolName := mostSpecific(signal, "PROTOCOL")
	protocol := cmp.Or(choice(protocolName), overHTTP)
	if protocol != overHTTP && protocol != overGRPC {
		log.Warn(protocolName+" is not supported, so "+overHTTP+" is used; set it to that or to "+overGRPC, "value", protocol)
		return overHTTP
	}
	return protocol
}

// choice reads a variable whose values are keywords.
func choice(name string) string {
	return strings.ToLower(strings.ReplaceAll(os.Getenv(name), " ", ""))
}

// mostSpecific names the signal's own variable if it is set, and else the shared one.
func mostSpecific(signal, setting string) string {
	if own := "OTEL_EXPORTER_OTLP_" + signal + "_" + setting; choice(own) != "" {
		return own
	}
	return "OTEL_EXPORTER_OTLP_" + setting
}

func spanExporter(ctx context.Context, protocol string) (sdktrace.SpanExporter, error) {
	if protocol == overGRPC {
		return otlptracegrpc.New(ctx)
	}
	return otlptracehttp.New(ctx)
}

func metricExporter(ctx context.Context, protocol string) (sdkmetric.Exporter, error) {
	if protocol == overGRPC {
		return otlpmetricgrpc.New(ctx)
	}
	return otlpmetrichttp.New(ctx)
}

// describeService leaves out the command line, which may hold keys. Without an
// instance id, replicas would overwrite each other's counters in a backend.
func describeService(ctx context.Context) *resource.Resource {
	// On a malformed OTEL_RESOURCE_ATTRIBUTES the valid pairs are still returned.
	service, _ := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "stateproxy"), attribute.String("service.instance.id", rand.Text())),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	return service
}

// reportFaults sends the SDK's complaints to the log. It only has global hooks for them.
func reportFaults(log *slog.Logger) {
	otel.SetLogger(logr.FromSlogHandler(messageOnly{log.Handler()}))
	var mu sync.Mutex
	var warned time.Time
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(warned) >= faultInterval {
			warned = time.Now()
			log.Warn("telemetry could not be exported; requests are not affected", "error", err)
		}
	}))
}

// messageOnly drops attributes, in which the SDK quotes a malformed
// OTEL_EXPORTER_OTLP_HEADERS, and so the collector's key.
type messageOnly struct{ slog.Handler }

func (h messageOnly) Handle(ctx context.Context, r slog.Record) error {
	if r.Level < slog.LevelError {
		return nil
	}
	return h.Handler.Handle(ctx, slog.NewRecord(r.Time, slog.LevelWarn, "OpenTelemetry: "+r.Message+"; check the OTEL_* variables", 0))
}

package telemetry_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc"
)

// receiver takes OTLP with the OpenTelemetry Collector's own decoders and gRPC
// services, which share no code with the SDK. It keeps each export as JSON.
type receiver struct {
	endpoint string

	mu      sync.Mutex
	exports []string
}

func (r *receiver) keep(export interface{ MarshalJSON() ([]byte, error) }) error {
	text, err := export.MarshalJSON()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exports = append(r.exports, string(text))
	return err
}

type traceService struct {
	ptraceotlp.UnimplementedGRPCServer
	to *receiver
}

func (s *traceService) Export(_ context.Context, export ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	return ptraceotlp.NewExportResponse(), s.to.keep(export)
}

type metricService struct {
	pmetricotlp.UnimplementedGRPCServer
	to *receiver
}

func (s *metricService) Export(_ context.Context, export pmetricotlp.ExportRequest) (pmetricotlp.ExportResponse, error) {
	return pmetricotlp.NewExportResponse(), s.to.keep(export)
}

func newReceiver(t *testing.T, protocol string) *receiver {
	r := &receiver{}
	if protocol == "grpc" {
		socket, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		server := grpc.NewServer()
		ptraceotlp.RegisterGRPCServer(server, &traceService{to: r})
		pmetricotlp.RegisterGRPCServer(server, &metricService{to: r})
		go func() { _ = server.Serve(socket) }()
		t.Cleanup(server.Stop)
		r.endpoint = "http://" + socket.Addr().String()
		return r
	}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var export interface {
			UnmarshalProto([]byte) error
			MarshalJSON() ([]byte, error)
		} = ptraceotlp.NewExportRequest()
		if request.URL.Path == "/v1/metrics" {
			export = pmetricotlp.NewExportRequest()
		}
		body, _ := io.ReadAll(request.Body)
		if export.UnmarshalProto(body) != nil || r.keep(export) != nil {
			t.Errorf("%s was not sent OTLP", request.URL)
		}
	}))
	t.Cleanup(server.Close)
	r.endpoint = server.URL
	return r
}

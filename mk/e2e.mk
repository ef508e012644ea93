.PHONY: test-traces

# Only the packages that have a file with the tag.
TRACE_PACKAGES = $(sort $(dir $(shell $(SOURCES) -name '*_test.go' -exec grep -l '^//go:build.*traces' {} +)))

test-traces: test-tools
	@test -d '$(STATEPROXY_TRACES)' || { echo 'Set STATEPROXY_TRACES to a folder of recorded runs.' >&2; exit 1; }
	STATEPROXY_TRACES='$(abspath $(STATEPROXY_TRACES))' go test $(TESTFLAGS) -tags traces $(TRACE_PACKAGES)

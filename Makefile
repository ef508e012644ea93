.DEFAULT_GOAL := build

# scripts/need links or installs programs here.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

UPSTREAM ?= https://api.openai.com/v1
# Flags for every `go test`, for example TESTFLAGS=-race.
TESTFLAGS ?=
# What .ci/run runs after the linters and the tests. Files in mk/ append to it.
CI_TARGETS :=

include $(wildcard mk/*.mk)

.PHONY: build run test test-tools ci-targets

build:
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/stateproxy

run: build
	bin/stateproxy serve --upstream $(UPSTREAM) $(ARGS)

test: test-tools
	go test $(TESTFLAGS) ./...

test-tools:
	@scripts/need redis-server chromium

ci-targets:
	@echo $(CI_TARGETS)

.PHONY: dist test-install

CI_TARGETS += test-install

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

dist: ## Archives, wheels and an npm package, with checksums, in dist/
	@scripts/need zip node npm
	@scripts/install-env scripts/packaging
	scripts/dist '$(VERSION)' $(PLATFORMS)

test-install: ## Install this machine's wheel and npm package where there is no Go, and run an agent through each
	$(MAKE) --no-print-directory dist PLATFORMS=linux/$$(go env GOARCH)
	@scripts/install-env e2e/install/uv
	go test ./e2e/install $(TESTFLAGS) -count 1 -v -tags install -exec $(CURDIR)/scripts/loopback-only

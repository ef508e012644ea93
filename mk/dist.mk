.PHONY: dist

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

dist: ## Archives for each platform, with checksums, in dist/
	@scripts/need zip
	scripts/dist '$(VERSION)' $(PLATFORMS)

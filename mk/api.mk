.PHONY: test-api api-summary

CI_TARGETS += test-api

test-api: ## Fail if an exported Go name has changed incompatibly since the last release
	scripts/api check

api-summary: ## At a release, make today's exported names the ones that test-api protects
	@scripts/need zip
	scripts/api record

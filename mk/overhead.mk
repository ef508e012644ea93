.PHONY: bench-overhead

# Other gateways take part only if these say where they are installed.
PORTKEY ?=
LITELLM ?=
GATEWAYS = $(strip $(if $(PORTKEY),--portkey '$(PORTKEY)') $(if $(LITELLM),--litellm '$(LITELLM)'))

bench-overhead: ## Compare CPU, latency and memory with other proxies; ARGS=--help lists the flags
	@scripts/need redis-server nginx
	go build -o bin/overhead/ ./cmd/stateproxy ./e2e/overhead ./e2e/overhead/bare
	$(if $(GATEWAYS),scripts/loopback-only) bin/overhead/overhead $(GATEWAYS) $(ARGS)

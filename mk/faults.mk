.PHONY: test-faults test-faults-short bench-size

CI_TARGETS += test-faults-short

# The build, which may have to download modules, comes before the network goes.
FAULT_TEST = scripts/need redis-server && $(MAKE) --no-print-directory build && \
	go test ./e2e/faults $(TESTFLAGS) -count 1 -v -timeout 30m -tags faults -exec $(CURDIR)/scripts/loopback-only

test-faults: ## 200 sessions on two replicas, through every fault
	$(FAULT_TEST)

test-faults-short: ## The same faults, for fewer steps
	$(FAULT_TEST) -short -span 2

bench-size: ## The store's bytes per step and per session, through the binary
	$(FAULT_TEST) -run '^$$' -bench StoreSize -benchtime 1x

.PHONY: bench-store
bench-store: ## Time the admin API on 100,000 sessions
	go test ./internal/server/admin -run '^$$' -bench LargeStore -benchtime 500x

.PHONY: bench-store
bench-store: ## Time the admin API on 100,000 sessions, and measure bytes per session
	go test ./internal/admin -run '^$$' -bench LargeStore -benchtime 500x
	go test ./internal/admin -run '^$$' -bench Footprint -benchtime 1x

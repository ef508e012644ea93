.PHONY: prices check-prices

prices: ## Rebuild the table of prices and windows from the newest LiteLLM
	go generate ./internal/catalog

check-prices: ## Compare that table with the newest genai-prices
	python3 -m venv .tools/genai-prices
	.tools/genai-prices/bin/pip install --quiet --upgrade genai-prices
	.tools/genai-prices/bin/python scripts/check_prices.py internal/catalog/models.jsonl

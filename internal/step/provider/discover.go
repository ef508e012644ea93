package provider

import (
	"strings"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
)

// Getter fetches a path as an agent would name it, and returns a nil body on any failure.
// status is 0 if no answer came.
type Getter func(path string) (body []byte, status int)

// discover asks vLLM, llama.cpp or Ollama for the window that it serves a model
// with. soon says that asking again may work: Ollama knows only loaded models.
func discover(get func(path string) []byte, model string) (tokens int, soon bool) {
	for entry := range rawjson.Elements(rawjson.Get(get("/v1/models"), "data")) {
		if tokens = rawjson.Int(rawjson.Get(entry, "max_model_len")); tokens > 0 && rawjson.Text(entry, "id") == model {
			return tokens, false
		}
	}
	// This is the share of one slot, which is all that a request can use.
	if tokens = rawjson.Int(rawjson.Get(get("/props"), "default_generation_settings", "n_ctx")); tokens > 0 {
		return tokens, false
	}
	loaded := rawjson.Get(get("/api/ps"), "models")
	for entry := range rawjson.Elements(loaded) {
		if name := rawjson.Text(entry, "name"); strings.EqualFold(name, model) || strings.EqualFold(name, model+":latest") {
			return max(0, rawjson.Int(rawjson.Get(entry, "context_length"))), false
		}
	}
	return 0, loaded != nil
}

var hostedDomains = []string{
	"openai.com", "azure.com", "anthropic.com", "googleapis.com", "openrouter.ai", "deepseek.com", "mistral.ai", "groq.com", "x.ai", "chatgpt.com",
}

// Hosted reports whether host is a provider that has none of those endpoints.
func Hosted(host string) bool {
	for _, domain := range hostedDomains {
		if host == domain || strings.HasSuffix(host, "."+domain) {
			return true
		}
	}
	return false
}

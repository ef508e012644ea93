package provider

import (
	"bytes"
	"strings"
)

// Caching is what an endpoint means by a reply with no cache count.
type Caching int

// The meanings.
const (
	CachingUnknown Caching = iota
	NoCache
	// OmitsMisses is a cache whose count is given only for a hit.
	OmitsMisses
)

// CachingOf judges an endpoint. silent says that its reply counted the prompt, but not the cache.
func CachingOf(host, model string, request []byte, silent bool) Caching {
	switch model = strings.ToLower(model); {
	case host == "api.anthropic.com":
		return NoCache // its OpenAI-compatible API ignores cache marks
	case silent && strings.Contains(model, "gemini"):
		return OmitsMisses
	case silent && strings.Contains(model, "claude") && !bytes.Contains(request, []byte(`"cache_control"`)):
		// Claude caches only what is marked. A gateway that adds marks is expected to count the hits.
		return NoCache
	}
	return CachingUnknown
}

package scripted

import (
	"cmp"
	"strings"

	"github.com/stateproxy/stateproxy/tokenize"
)

func (u *Upstream) checkFields(r *Request) *Refusal {
	if u.options.StreamsOnly && !r.Stream {
		return &Refusal{Rule: "streams-only", Message: "Stream must be set to true"}
	}
	for _, name := range u.options.Unsupported {
		if r.params.set(name) {
			return &Refusal{Rule: "unsupported-field", Message: "Unsupported parameter: " + name}
		}
	}
	return nil
}

// limit cuts off a text that is longer than the request allows.
func (u *Upstream) limit(r *Request, reply Reply) Reply {
	allowed, tokens := cmp.Or(r.MaxTokens, u.options.DefaultMaxTokens), tokenize.Count(reply.Text)
	if u.options.DefaultMaxTokens > 0 && tokens > allowed {
		reply.Text, reply.Finish = reply.Text[:len(reply.Text)*allowed/tokens], "length"
	}
	return reply
}

// cacheSettings are the fields whose change makes OpenAI's cache miss, as its
// SDK lists them under a response's prompt cache diagnostics.
func (r *Request) cacheSettings() string {
	text := r.params["text"]
	return strings.Join([]string{
		text.Get("verbosity").Str, r.params["verbosity"].Str, text.Get("format").Raw, r.params["response_format"].Raw,
		r.params["reasoning"].Get("effort").Str, r.params["reasoning_effort"].Str, r.params["service_tier"].Str, r.params["prompt_cache_key"].Str,
	}, "\x00")
}

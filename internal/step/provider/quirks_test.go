package provider

import "testing"

func TestWhichClaudeBindsItsThinking(t *testing.T) {
	for model, want := range map[string]bool{
		"claude-3-7-sonnet": false, "claude-opus-4-8": false, "claude-opus-5": false, "claude-sonnet-5-20260630": false,
		"anthropic/claude-fable-5:thinking": false, "us.anthropic.claude-opus-5-v1:0": false, "gpt-5.5": false,
		"claude-fable-5-1": true, "anthropic/claude-opus-5.5": true, "claude-haiku-5-5-20261001": true, "claude-opus-6": true,
	} {
		if got := BindsReasoning(model, false); got != want {
			t.Errorf("%s: got %v", model, got)
		}
	}
}

func TestWhatNoCacheCountMeans(t *testing.T) {
	for _, c := range []struct {
		host, model, request string
		silent               bool
		want                 Caching
	}{
		{"api.anthropic.com", "claude-opus-5", `{"cache_control":{}}`, false, NoCache},
		{"gateway", "claude-opus-5", `{}`, true, NoCache},
		{"gateway", "claude-opus-5", `{"cache_control":{}}`, true, CachingUnknown},
		{"gateway", "claude-opus-5", `{}`, false, CachingUnknown},
		{"gateway", "google/gemini-3.5-flash", `{}`, true, OmitsMisses},
		{"gateway", "qwen", `{}`, true, CachingUnknown},
	} {
		if got := CachingOf(c.host, c.model, []byte(c.request), c.silent); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

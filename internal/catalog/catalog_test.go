package catalog

import (
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

func TestNamesResolve(t *testing.T) {
	for want, names := range map[string][]string{
		"claude-sonnet-4-5": {
			"anthropic/claude-sonnet-4.5", "anthropic/claude-4.5-sonnet-20250929", "claude-sonnet-4-5@20250929", "Claude-Sonnet-4-5[1m]",
			"us.anthropic.claude-sonnet-4-5-20250929-v1:0", "bedrock/converse/global.anthropic.claude-sonnet-4-5-20250929-v1:0",
			"arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-sonnet-4-5-20250929-v1:0", "databricks-claude-sonnet-4-5",
		},
		"claude-sonnet-3-5":      {"claude-3-5-sonnet-latest", "claude-3-5-sonnet-v2@20241022"},
		"claude-opus-4":          {"claude-opus-4-0", "claude-opus-4-20250514"},
		"claude-opus-4-6":        {"anthropic.claude-opus-4-6-v1", "claude-opus-4-6@default"},
		"gpt-5-nano":             {"gpt-5-nano", "azure/gpt-5-nano-2025-08-07", "openrouter/openai/gpt-5-nano:nitro"},
		"gpt-5-1":                {"GPT-5.1", "gpt-5.1-20251113", "openai.gpt-5.1"},
		"gpt-4o":                 {"gpt-4o-2024-08-06"},
		"gpt-4o-20240513":        {"gpt-4o-2024-05-13"},
		"gemini-2-5-flash":       {"models/gemini-2.5-flash", "gemini-2.5-flash-001", "google/gemini-2.5-flash-preview-05-20"},
		"gemini-3-1-pro-preview": {"gemini-3.1-pro"},
		"deepseek-v4-pro":        {"deepseek-v4-pro", "deepseek/deepseek-v4-pro"},
		"": {
			"", "/", "gpt-5-pico", "gpt-5.99", "gpt-5-nano:free", "gpt-5:batch", "o1-preview", "claude-opus-4-99", "ft:gpt-4o:acme::x1",
			"gpt-oss-120b", "deepseek-ai/DeepSeek-V4-Pro", "deepseek-v4-pro:q4", "gemini-2.5-flash-unheard", strings.Repeat("a/", 200) + "gpt-5",
		},
	} {
		for _, name := range names {
			assert.Check(t, Find(name).Name == want, "%q gave %q, want %q", name, Find(name).Name, want)
		}
	}
}

func TestEveryRowIsFoundAndPlausible(t *testing.T) {
	assert.Assert(t, len(lines()) > 100)
	for name := range lines() {
		m := Find(name)
		assert.Check(t, m.Name == name && m.Read > 0 && m.Read <= m.Input && m.Input <= m.Write && m.Output > 0, "%s: %+v", name, m)
		assert.Check(t, m.LongAbove == 0 || m.Long.Input >= m.Input && m.Long.Read >= m.Read && m.Long.Output >= m.Output, "%+v", m)
	}
	haiku := Find("claude-haiku-4-5")
	assert.Equal(t, haiku.WriteHour, 2*haiku.Input)
	assert.Equal(t, Find("claude-sonnet-4-6").Ratios(), Ratios{Read: 0.1, Write: 1.25, Output: 5, InputUSD: 3})
}

func TestRememberedNamesAreBoundedAndFree(t *testing.T) {
	for n := range 2 * rememberedNames {
		Find(fmt.Sprint("model-", n))
	}
	assert.Equal(t, resolved().Len(), rememberedNames)
	assert.Equal(t, testing.AllocsPerRun(10, func() { Find("openai/gpt-5.5") }), 0.0)
}

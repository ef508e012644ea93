// Package provider finds out how much context a model has: from the server that
// runs it, from a table, or from an error.
package provider

import (
	"regexp"
	"strconv"
	"strings"
)

// table has the limits of hosted models, checked against LiteLLM's model list.
// Where a family's members differ it has the smallest, which at worst folds
// early: Claude's larger window depends on the host and the plan. Open-weight
// models are left out, as their window is whatever the server was started with.
// The first pattern that matches wins.
var table = []struct {
	name   *regexp.Regexp
	tokens int
}{
	{regexp.MustCompile(`^gpt-3\.?5-turbo`), 16_385},
	{regexp.MustCompile(`^gpt-4(-0613)?$`), 8192},
	{regexp.MustCompile(`^gpt-(4o|4-turbo|5[.\d]*-chat)`), 128_000},
	{regexp.MustCompile(`^gpt-4\.1`), 1_047_576},
	// These are limits on the input: the rest of the window can only be output.
	{regexp.MustCompile(`^gpt-5\.[4-6](-pro|-luna|-sol|-terra)?(-\d{4}|$)`), 922_000},
	{regexp.MustCompile(`^gpt-5`), 272_000},
	{regexp.MustCompile(`^gpt-6`), 922_000},
	{regexp.MustCompile(`^(o1|o3|o4-mini)(-|$)`), 200_000},
	{regexp.MustCompile(`^(\w+\.)*claude`), 200_000},
	{regexp.MustCompile(`^gemini-(omni|robotics)`), 131_072},
	{regexp.MustCompile(`^gemini`), 1_048_576},
	{regexp.MustCompile(`^deepseek-(chat|reasoner)`), 128_000},
}

// ByModel returns the window of a well-known hosted model, or 0.
func ByModel(model string) int {
	name := strings.ToLower(model[strings.LastIndexByte(model, '/')+1:])
	for _, row := range table {
		if row.name.MatchString(name) {
			return row.tokens
		}
	}
	return 0
}

// Providers agree on no code for this error, so its wording is all there is.
var (
	tooLong = regexp.MustCompile(`(?i)context_length_exceeded|exceed_context_size|maximum context length|maximum model length|` +
		`maximum prompt length|exceeds? the (available |model's )?context|context (length|size|window) (is only|has been |was |is )?(exceeded|\d)|` +
		`(prompt|input) (is )?too long|exceeds the maximum number of tokens|input tokens exceed|reduce the length of the (messages|input)|` +
		`(longer|greater) than the (model.{1,6}s )?context length|maximum allowed input length|context window exceeds limit|` +
		`exceeded model token limit|range of input length should be|prompt exceeds max length|token count of \d+ exceeds the limit`)
	statedLimit = regexp.MustCompile(`(?i)(?:maximum (?:context|prompt) length is|context length is only|maximum model length of|"n_ctx":|` +
		`context (?:size|length) \(|tokens (?:>|\\u003e)|tokens allowed \(|(?:configured|exceeds the) limit of|too large for model with) ?(\d{3,8})`)
)

// TooLong reports whether an error says that the prompt did not fit, and the
// limit if it names one.
func TooLong(status int, body []byte) (limit int, is bool) {
	if status < 400 || status == 401 || status == 403 || status == 429 || !tooLong.Match(body) {
		return 0, false
	}
	if match := statedLimit.FindSubmatch(body); match != nil {
		limit, _ = strconv.Atoi(string(match[1]))
	}
	return limit, true
}

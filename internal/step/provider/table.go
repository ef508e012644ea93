package provider

import (
	"regexp"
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

// Package window finds out how much context a model has: from the server that
// runs it, from a table, or from an error.
package window

import (
	"regexp"
	"strconv"
	"strings"
)

// table has the prompt-plus-output limits of hosted models, from the vendors'
// model pages. Where a family's members differ it has the smallest, which at
// worst folds early. Open-weight models are left out: their window is whatever
// the server was started with. The first prefix that matches wins.
var table = []struct {
	prefix string
	tokens int
}{
	{"gpt-3.5-turbo", 16_385},
	{"gpt-4o", 128_000},
	{"gpt-4-turbo", 128_000},
	{"gpt-4.1", 1_047_576},
	{"gpt-5-chat", 128_000},
	// Of its 400,000 tokens, 128,000 can only be output.
	{"gpt-5", 272_000},
	{"o1", 200_000},
	{"o3", 200_000},
	{"o4-mini", 200_000},
	{"claude", 200_000},
	{"gemini", 1_048_576},
	{"deepseek-chat", 128_000},
	{"deepseek-reasoner", 128_000},
}

// ByModel returns the window of a well-known hosted model, or 0.
func ByModel(model string) int {
	name := strings.ToLower(model[strings.LastIndexByte(model, '/')+1:])
	for _, row := range table {
		if strings.HasPrefix(name, row.prefix) {
			return row.tokens
		}
	}
	return 0
}

// Providers agree on no code for this error, so its wording is all there is.
var (
	tooLong = regexp.MustCompile(`(?i)context_length_exceeded|exceed_context_size|maximum context length|maximum model length|` +
		`maximum prompt length|exceeds? the (available |model's )?context|context (length|size|window) (is only|has been |was |is )?(exceeded|\d)|` +
		`(prompt|input) is too long|exceeds the maximum number of tokens|input tokens exceed|reduce the length of the (messages|input)`)
	statedLimit = regexp.MustCompile(`(?i)(?:maximum (?:context|prompt) length is|context length is only|maximum model length of|"n_ctx":|` +
		`context size \(|tokens >|tokens allowed \(|configured limit of) ?(\d{3,8})`)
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

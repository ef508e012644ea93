package provider

import (
	"bytes"
	"net/http"
	"regexp"
	"strconv"
)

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

// tooLongFor reports whether an error says that the prompt did not fit, and the
// limit if it names one.
func tooLongFor(status int, body []byte) (limit int, is bool) {
	if status < 400 || status == 401 || status == 403 || status == 429 || !tooLong.Match(body) {
		return 0, false
	}
	if match := statedLimit.FindSubmatch(body); match != nil {
		limit, _ = strconv.Atoi(string(match[1]))
	}
	return limit, true
}

// Fault is what a refusal says is wrong with a request.
type Fault int

// The faults. Other is any that no change of the request would cure.
const (
	Other Fault = iota
	TooLong
	// BoundReasoning is signed reasoning that was written after another prompt.
	BoundReasoning
	Malformed
	// BadTemplate is a chat template's objection to the order of roles, which
	// llama.cpp reports as a 500.
	BadTemplate
)

var templateError = regexp.MustCompile(`(?i)alternate|jinja|template`)

// Classify reads a refusal. limit is the window that a TooLong names, or 0.
func Classify(status int, body []byte) (fault Fault, limit int) {
	if limit, is := tooLongFor(status, body); is {
		return TooLong, limit
	}
	malformed := status == http.StatusBadRequest || status == http.StatusUnprocessableEntity
	switch {
	case malformed && bytes.Contains(body, []byte("bound to a different conversation")):
		return BoundReasoning, 0
	case malformed:
		return Malformed, 0
	case status == http.StatusInternalServerError && templateError.Match(body):
		return BadTemplate, 0
	}
	return Other, 0
}

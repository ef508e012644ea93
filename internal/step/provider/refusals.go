package provider

import (
	"bytes"
	"net/http"
	"regexp"
	"strconv"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
)

// Providers agree on no code for this error, so its wording is all there is.
var (
	tooLong = regexp.MustCompile(`(?i)context_length_exceeded|exceed_context_size|maximum context length|maximum model length|` +
		`maximum prompt length|exceeds? the (available |model's )?context|context (length|size|window) (is only|has been |was |is )?(exceeded|\d)|` +
		`(prompt|input) (is )?too long|exceeds the maximum number of tokens|input tokens exceed|reduce the length of the (messages|input)|` +
		`(longer|greater) than the (model.{1,6}s )?context length|maximum allowed input length|context window exceeds limit|` +
		`exceeded model token limit|range of input length should be|prompt exceeds max length|token count of \d+ exceeds the limit|` +
		`exceeds? context limit|context.(window|limit).exceeded|max_new_tokens. must be (<|\\u003c)=|inputs. must have less than|` +
		`too many (input )?tokens|(request|payload|prompt|input)( entity| body)?( is)?[ _]too[ _]large`)
	// Groq sends a limit on tokens per minute as a 413, and Bedrock calls its own "too many tokens".
	rateLimit   = regexp.MustCompile(`(?i)rate.?limit|tokens per (min|hour|day)|\bTP[MD]\b|quota|throttl|please wait`)
	statedLimit = regexp.MustCompile(`(?i)(?:maximum (?:context|prompt) length is|context length is only|maximum model length of|"n_ctx":|` +
		`context (?:size|length) \(|tokens (?:>|\\u003e)|tokens allowed \(|(?:configured|exceeds the) limit of|too large for model with|` +
		`context limit: \d+ \+ \d+ (?:>|\\u003e)|max_new_tokens. must be (?:<|\\u003c)=|inputs. must have less than) ?(\d{3,8})`)
)

// tooLongFor reports whether an error says that the prompt did not fit, and the
// limit if it names one.
func tooLongFor(status int, body []byte) (limit int, is bool) {
	if status < 400 || status == 401 || status == 403 || status == 429 || rateLimit.Match(body) {
		return 0, false
	}
	if status != http.StatusRequestEntityTooLarge && !tooLong.Match(body) {
		return 0, false
	}
	if match := statedLimit.FindSubmatch(body); match != nil {
		limit, _ = strconv.Atoi(string(match[1]))
	}
	return limit, true
}

// OpenAI reports an empty account as a 429, and Anthropic as a 400.
var noCredit = regexp.MustCompile(`insufficient_quota|credit balance is too low`)

// LacksCredit reports whether a refusal says that the account cannot pay.
func LacksCredit(body []byte) bool { return noCredit.Match(body) }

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

// ClassifyReported reads an error that came inside a successful reply. It has no
// status of its own, unless a gateway has put one in its code.
func ClassifyReported(problem []byte) (fault Fault, limit int) {
	status := rawjson.Int(rawjson.Get(problem, "code"))
	switch {
	case status >= 400 && status < 600:
	case rawjson.Text(problem, "type") == "invalid_request_error" && !rateLimit.Match(problem):
		status = http.StatusBadRequest
	default:
		status = http.StatusBadGateway
	}
	if fault, limit = Classify(status, problem); fault == BadTemplate {
		return Malformed, 0 // there is no 500 to pass on to the agent
	}
	return fault, limit
}

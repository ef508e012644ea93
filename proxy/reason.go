package proxy

// reason is why a request passed through. It is empty for one that was compacted.
type reason string

const (
	reasonModeOff         reason = "mode-off"
	reasonArmOff          reason = "ab-off"
	reasonPaused          reason = "paused"
	reasonShort           reason = "short"
	reasonNotWorthIt      reason = "fold-would-not-pay"
	reasonFoldRunning     reason = "fold-running"
	reasonFoldFailed      reason = "fold-failed"
	reasonNewHistory      reason = "history-not-recognised"
	reasonNoRoom          reason = "no-room"
	reasonRefused         reason = "upstream-refused-rewrite"
	reasonNoAnswer        reason = "no-answer"
	reasonServerHistory   reason = "server-side-history"
	reasonMultipleChoices reason = "multiple-choices"
	reasonBackground      reason = "background"
	reasonUnreadable      reason = "unreadable"
	reasonOtherPath       reason = "other-path"
)

var reasonWords = map[reason]string{
	reasonModeOff:         "the mode is off",
	reasonArmOff:          "this session is in arm off",
	reasonPaused:          "compaction is paused",
	reasonShort:           "too short to fold",
	reasonNotWorthIt:      "a fold would not pay yet",
	reasonFoldRunning:     "the first fold is still running",
	reasonFoldFailed:      "the last fold failed, and the next one waits",
	reasonNewHistory:      "the history does not extend a known request",
	reasonNoRoom:          "the tools, system prompt and task leave no room in the model's window",
	reasonRefused:         "the upstream refused a rewritten request of this session",
	reasonNoAnswer:        "the model answered the compacted prompt with its notes alone",
	reasonServerHistory:   "the provider holds the history (previous_response_id or conversation), so there is nothing to cut",
	reasonMultipleChoices: "the request asks for several choices",
	reasonBackground:      "the reply will be fetched later (background)",
	reasonUnreadable:      "the body is not a request that the proxy can read",
}

func (r reason) words() string { return reasonWords[r] }

// action is the value of the X-Stateproxy-Action header.
func (r reason) action() string {
	if r == "" {
		return "compacted"
	}
	return "passthrough; reason=" + string(r)
}

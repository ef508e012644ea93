//go:build linux

package main

import "encoding/json"

// protocol is one API's JSON, for the agent and for the upstream.
type protocol interface {
	path() string
	// model has a known window and prices.
	model() string

	// A request is its opening, any number of exchanges, and an ending. task and result are JSON strings.
	opening(task []byte) []byte
	appendExchange(head []byte, reply message, result []byte) []byte
	appendEnding(head []byte, model string, stream bool) []byte
	readWhole(body []byte) (reply message, valid bool)
	readEvent(data []byte) (delta message, last bool, err error)

	writeWhole(*answer)
	writeStream(*answer, *script)
}

const (
	instructions = `"You review Go code. Read every file, then report."`
	toolHead     = `"name":"read_file","description":"Read the next part of a file."`
	toolSchema   = `{"type":"object","properties":{"path":{"type":"string","description":"Relative to the repository."}},"required":["path"]}`
)

func encode(value any) []byte {
	text, _ := json.Marshal(value) // strings only
	return text
}

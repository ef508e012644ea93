package logs

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/internal/wire/protocols"
)

var exportBanner = regexp.MustCompile(`^Exporting session: \w+`)

// TrimBanner removes the words that opencode prints before an export, which a redirection may have saved.
func TrimBanner(text []byte) []byte { return text[len(exportBanner.Find(text)):] }

func isOpencode(export []byte) bool {
	return rawjson.Get(export, "info", "id") != nil && rawjson.Get(rawjson.First(rawjson.Get(export, "messages")), "info", "role") != nil
}

func readOpencode(log *Log, records []Record) error {
	for _, record := range records {
		if strings.HasPrefix(rawjson.Text(record.Value, "info", "title"), "[redacted:") {
			return errors.New("it was exported with --sanitize, which removes the text")
		}
		if !isOpencode(record.Value) {
			log.Skipped = append(log.Skipped, Skip{record.Line, "not an opencode session"})
			continue
		}
		readOpencodeSession(log, record)
	}
	return nil
}

func readOpencodeSession(log *Log, record Record) {
	var history []entry
	var model, tailID string
	// starts has the place in history of each message, and request that of the latest request for a summary.
	starts, request := map[string]int{}, 0
	finish := func() { log.addHistory(record.Line, protocols.Named("chat"), rawjson.Strings("model", model), history) }
	for message := range rawjson.Elements(rawjson.Get(record.Value, "messages")) {
		info, parts := rawjson.Get(message, "info"), list(rawjson.Get(message, "parts"))
		starts[rawjson.Text(info, "id")] = len(history)
		if rawjson.Text(info, "role") == "user" {
			if i := slices.IndexFunc(parts, func(part []byte) bool { return kindOf(part) == "compaction" }); i >= 0 {
				request, tailID = len(history), rawjson.Text(parts[i], "tail_start_id")
			}
			history = append(history, opencodeUser(parts)...)
			continue
		}
		failure := rawjson.Text(info, "error", "name")
		if failure != "" && failure != "MessageAbortedError" {
			continue
		}
		replies := opencodeReplies(info, parts)
		if !rawjson.IsTrue(rawjson.Get(info, "summary")) || failure != "" {
			model, history = cmp.Or(rawjson.Text(info, "modelID"), model), append(history, replies...)
			continue
		}
		// The summary and the messages that were kept open the next history.
		next := slices.Concat(history[request:], replies)
		if start, kept := starts[tailID]; kept && start < request {
			next = append(next, history[start:request]...)
		}
		finish()
		history, starts, request = nil, map[string]int{}, 0
		for _, e := range next {
			history = append(history, entry{message: e.message})
		}
	}
	finish()
}

func opencodeUser(parts [][]byte) []entry {
	var content [][]byte
	for _, part := range parts {
		switch kind := kindOf(part); {
		case kind == "text" && !rawjson.IsTrue(rawjson.Get(part, "ignored")):
			content = append(content, blocksOf(rawjson.Get(part, "text"))...)
		case kind == "file" && strings.HasPrefix(rawjson.Text(part, "mime"), "image/"):
			content = append(content, imagePart(rawjson.Text(part, "url")))
		case kind == "compaction":
			content = append(content, textPart("Summarize the work so far."))
		case kind == "subtask":
			content = append(content, textPart("The user ran this tool."))
		}
	}
	if len(content) == 0 {
		return nil
	}
	return []entry{{message: withParts("user", content)}}
}

// opencodeReplies has a reply for each step. Older versions put a whole turn's steps in one message.
func opencodeReplies(info []byte, parts [][]byte) (history []entry) {
	for len(parts) > 0 {
		end := slices.IndexFunc(parts, func(part []byte) bool { return kindOf(part) == "step-finish" }) + 1
		if end == 0 {
			end = len(parts)
		}
		history, parts = append(history, opencodeStep(info, parts[:end])...), parts[end:]
	}
	return history
}

func opencodeStep(info []byte, parts [][]byte) []entry {
	reply := chatMessage{role: "assistant"}
	call := &Call{ID: rawjson.Text(parts[0], "id")}
	if created := number(info, "time", "created"); created > 0 {
		call.Time = time.UnixMilli(int64(created)).UTC()
	}
	var results []entry
	for _, part := range parts {
		switch kindOf(part) {
		case "text":
			reply.parts = append(reply.parts, blocksOf(rawjson.Get(part, "text"))...)
		case "reasoning":
			reply.reasoning += rawjson.Text(part, "text")
		case "tool":
			id, state := rawjson.Text(part, "callID"), rawjson.Get(part, "state")
			reply.addCall(id, rawjson.Text(part, "tool"), rawjson.Get(state, "input"))
			results = append(results, entry{message: toolResult(id, firstOf(anyOf(state, "output", "error"), rawjson.Quote(NoResult)))})
		case "step-finish":
			tokens := rawjson.Get(part, "tokens")
			cached, written := number(tokens, "cache", "read"), number(tokens, "cache", "write")
			prompt := number(tokens, "input") + cached + written
			// In some versions only the total includes the reasoning.
			output := max(number(tokens, "output"), number(tokens, "total")-prompt)
			call.Usage = wire.Usage{Prompt: prompt, Cached: cached, Written: written, Output: output}
		}
	}
	if len(reply.parts)+len(reply.calls) == 0 {
		return nil
	}
	return append([]entry{{reply.encode(), call}}, results...)
}

package compactor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
)

// Index lists the latest cut actions by number, tool and main argument.
func (c *Conversation) Index(cut int, l Limits) []string {
	var lines []string
	for n := cut; n > 0 && n > cut-l.Index && len(lines) < l.Index; n-- {
		for _, m := range slices.Backward(c.Exchange(n)) {
			if m.Role != Assistant || len(m.did) == 0 && c.CallsTools(n) {
				continue
			}
			content := c.Read(m)
			for _, call := range slices.Backward(content.Calls) {
				lines = append(lines, fmt.Sprintf("#%d %s %s", n, call.Name, oneLine(mainArgument(call))))
			}
			if len(content.Calls) == 0 && content.Text != "" {
				lines = append(lines, fmt.Sprintf("#%d %s", n, oneLine(command(content.Text))))
			}
		}
	}
	lines = lines[:min(len(lines), l.Index)]
	slices.Reverse(lines)
	return lines
}

func mainArgument(call Call) string {
	arguments := []byte(call.Arguments)
	for _, name := range []string{"file_path", "filePath", "path", "command", "cmd", "url", "pattern", "query", "id", "name"} {
		if value := rawjson.Text(arguments, name); value != "" {
			return value
		}
	}
	for _, value := range rawjson.Members(arguments) {
		if rawjson.IsString(value) {
			return rawjson.String(value)
		}
	}
	return call.Arguments
}

// command is the action of a text-only agent, which by convention is the last
// fenced block of its reply.
func command(text string) string {
	blocks := strings.Split(text, "```")
	if len(blocks) < 3 {
		return text
	}
	return blocks[len(blocks)-2]
}

func oneLine(text string) string {
	const half = 30
	text = strings.Join(strings.Fields(text[:runeStart(text, min(len(text), 400))]), " ")
	if len(text) <= 2*half {
		return text
	}
	return text[:runeStart(text, half)] + "…" + text[runeStart(text, len(text)-half):]
}

package agent

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/stateproxy/stateproxy/envs"
)

func describeAsText(tools []envs.Tool) string {
	var b strings.Builder
	b.WriteString("To act, write one of these lines, with its values filled in:")
	for _, tool := range tools {
		fields := make([]string, len(tool.Parameters))
		for i, name := range tool.Parameters {
			fields[i] = fmt.Sprintf(`%q:"..."`, name)
		}
		fmt.Fprintf(&b, "\nAction: %s {%s} (%s)", tool.Name, strings.Join(fields, ","), tool.Description)
	}
	return b.String()
}

func describeAsFunctions(tools []envs.Tool) []any {
	var functions []any
	for _, tool := range tools {
		properties := map[string]any{}
		for _, name := range tool.Parameters {
			properties[name] = map[string]string{"type": "string"}
		}
		parameters := map[string]any{"type": "object", "properties": properties}
		if len(tool.Parameters) > 0 {
			parameters["required"] = tool.Parameters
		}
		functions = append(functions, map[string]any{
			"type":     "function",
			"function": map[string]any{"name": tool.Name, "description": tool.Description, "parameters": parameters},
		})
	}
	return functions
}

// FormatAction writes an action as a text agent's model must.
func FormatAction(a envs.Action) string { return "Action: " + a.Tool + " " + FormatArguments(a) }

// FormatArguments writes an action's arguments as a JSON object.
func FormatArguments(a envs.Action) string {
	if len(a.Arguments) == 0 {
		return "{}"
	}
	// A map of strings always encodes.
	arguments, _ := json.Marshal(a.Arguments)
	return string(arguments)
}

var actionLine = regexp.MustCompile("(?i)\\bAction[*_]*:[*_`\\s]*([a-z_]+)[`(\\s]*")

// ParseAction returns the last action in text, or the zero Action.
func ParseAction(text string) envs.Action {
	matches := actionLine.FindAllStringSubmatchIndex(text, -1)
	if matches == nil {
		return envs.Action{}
	}
	last := matches[len(matches)-1]
	return NewAction(strings.ToLower(text[last[2]:last[3]]), text[last[1]:])
}

// NewAction reads the JSON object that arguments begins with. If there is none
// the action has no arguments, and the world says what is missing.
func NewAction(tool, arguments string) envs.Action {
	var values map[string]json.RawMessage
	_ = json.NewDecoder(strings.NewReader(arguments)).Decode(&values)
	action := envs.Action{Tool: tool, Arguments: map[string]string{}}
	for name, raw := range values {
		text := string(raw)
		// A value that is not a string keeps its JSON text.
		_ = json.Unmarshal(raw, &text)
		action.Arguments[name] = text
	}
	return action
}

package contract

import (
	"bytes"
	"strings"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
)

// PatchName is the envelope's key, and the tool parameter's usual name.
const PatchName = "state_patch"

// WithPatch returns the ending that puts a patch back on a reply's text.
func WithPatch(patch string) string { return "\n" + patchOpen + patch + patchClose }

// TakeArgument removes the patch parameter from a tool call's arguments, even
// if they are malformed or cut short, and leaves the other bytes alone. patch
// is empty if there is none.
func TakeArgument(arguments, parameter string) (rest, patch string) {
	key := `"` + parameter + `"`
	at := strings.Index(arguments, key)
	if at < 0 {
		return arguments, ""
	}
	raw := []byte(arguments)
	if rawjson.Valid(raw) {
		cleaned, value := takeMember(raw, parameter, 2)
		return string(cleaned), patchText(value)
	}
	// Where the patch itself broke the syntax its end cannot be trusted, so all
	// that follows the key goes. That is not so if removing it mends the whole,
	// or if it is sound and the fault lies in the agent's own arguments.
	cleaned, own := rawjson.Delete(raw, parameter), patchText(rawjson.Get(raw, parameter))
	if rawjson.Valid(cleaned) || rawjson.Valid([]byte(own)) && rawjson.IsObject([]byte(own)) {
		return string(cleaned), own
	}
	rest = strings.TrimRight(arguments[:at], " \t\r\n,")
	if strings.HasSuffix(strings.TrimSpace(arguments), "}") && rawjson.Valid([]byte(rest+"}")) {
		rest += "}"
	}
	return rest, strings.TrimLeft(arguments[at+len(key):], ": ")
}

// takeMember also looks in nested objects, where models sometimes put the
// parameter of a tool that wraps another tool's arguments.
func takeMember(object []byte, name string, depth int) (rest, value []byte) {
	rest, value = rawjson.Delete(object, name), rawjson.Get(object, name)
	if depth == 0 {
		return rest, value
	}
	for key, inner := range rawjson.Members(rest) {
		if cleaned, nested := takeMember(inner, name, depth-1); len(cleaned) != len(inner) {
			if rest = rawjson.Set(rest, string(key), cleaned); value == nil {
				value = nested
			}
		}
	}
	return rest, value
}

// ReadAnswer finds the patch in the answer to a fold or repair call. bare says
// that the whole request was about the patch, so that a lone object is one; in
// the agent's own conversation it could be the agent's next action.
func ReadAnswer(text string, bare bool) (patch string, found bool) {
	if _, answer, thought := strings.Cut(text, "</think>"); thought && strings.HasPrefix(strings.TrimSpace(text), "<think>") {
		text = answer
	}
	filter := Filter{WantPatch: true, evenInCode: true}
	filter.Write(text)
	filter.End()
	if n := len(filter.Patches); n > 0 {
		patch = filter.Patches[n-1]
		// Asked for an envelope and used to the marker, a model may write both.
		if inner := rawjson.Get([]byte(patch), PatchName); inner != nil {
			patch = patchText(inner)
		}
		return patch, patch != ""
	}
	if at := strings.IndexByte(text, '{'); at >= 0 {
		if value, _, _ := readEnvelope([]byte(text[at:])); value != nil {
			return patchText(value), !rawjson.IsNull(value)
		}
	}
	text = unfence(text)
	return text, bare && rawjson.IsObject([]byte(text))
}

// readEnvelope reads {"state_patch": …, "action": …}, bare or fenced, from the
// start of text. If it is something else, patch is nil and length covers its
// opening brace.
func readEnvelope(text []byte) (patch, action []byte, length int) {
	start := bytes.IndexByte(text, '{')
	object := text[start:]
	end, err := rawjson.Validate(object)
	if err != nil {
		_, broken, found := bytes.Cut(object, []byte(`"`+PatchName+`"`))
		if !found {
			return nil, nil, start + 1
		}
		return append([]byte{' '}, bytes.TrimLeft(broken, ": ")...), salvageAction(object), len(text)
	}
	for name, value := range rawjson.Members(object) {
		if string(name) == PatchName {
			patch = value
		}
	}
	if patch == nil {
		return nil, nil, start + 1
	}
	length = start + end
	if fence := rawjson.SkipSpace(text, length); bytes.HasPrefix(text[fence:], []byte("```")) {
		length = fence + len("```")
	}
	return patch, rawjson.Get(object, "action"), length
}

// salvageAction finds the action in an envelope whose patch is not JSON.
func salvageAction(object []byte) []byte {
	at := bytes.LastIndex(object, []byte(`"action"`))
	if at < 0 {
		return nil
	}
	action := rawjson.Get(append([]byte{'{'}, object[at:]...), "action")
	if !rawjson.Valid(action) {
		return nil
	}
	return action
}

// patchText accepts a patch given as JSON or as a string that holds JSON.
func patchText(value []byte) string {
	switch {
	case rawjson.IsNull(value):
		return ""
	case rawjson.IsString(value):
		return unfence(rawjson.String(value))
	}
	return strings.TrimSpace(string(value))
}

func unfence(text string) string {
	text = strings.TrimSpace(text)
	if inner, ok := strings.CutPrefix(text, "```"); ok {
		return strings.TrimSpace(strings.TrimSuffix(strings.TrimPrefix(inner, "json"), "```"))
	}
	return text
}

func indexFrom(text []byte, marker string, from int) int {
	i := bytes.Index(text[from:], []byte(marker))
	if i < 0 {
		return -1
	}
	return from + i
}

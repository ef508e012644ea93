package skills

import (
	"slices"
	"strings"
	"unicode"

	"github.com/stateproxy/stateproxy/internal/json/jsontree"
)

const redacted = "[secret]"

type secrets []string

func secretsOf(u Update) secrets { return slices.DeleteFunc(slices.Clone(u.Secrets), isPlaceholder) }

// isPlaceholder recognises the keys that people give to servers that need
// none, such as "x" or "anything". Honest notes contain those words.
func isPlaceholder(secret string) bool {
	isWord := !strings.ContainsFunc(secret, func(r rune) bool { return !unicode.IsLetter(r) })
	return len(secret) < 8 || isWord && len(secret) < 16
}

func (s secrets) hide(text string) string {
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, redacted)
	}
	return text
}

// hideIn keeps secrets from reducers, and so from Σ and from jq's errors.
func (s secrets) hideIn(exchanges []Exchange) []Exchange {
	hidden := make([]Exchange, len(exchanges))
	for i, x := range exchanges {
		hidden[i] = Exchange{Number: x.Number, Text: s.hide(x.Text), Observation: s.hide(x.Observation)}
		for _, call := range x.Calls {
			hidden[i].Calls = append(hidden[i].Calls, Call{Name: call.Name, Arguments: s.hide(call.Arguments), Result: s.hide(call.Result)})
		}
	}
	return hidden
}

// redact returns v without secrets, and the places where they stood.
func (s secrets) redact(v *jsontree.Value) (_ *jsontree.Value, places []string) {
	for _, secret := range s {
		var at []string
		v, at = jsontree.Replace(v, secret, redacted)
		places = append(places, at...)
	}
	// The path to one secret may hold another as a name.
	for i, place := range places {
		places[i] = s.hide(place)
	}
	return v, places
}

package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for match, want := range map[string]string{
		`{protocols: [chat, responses], models: ["*-mini", gpt-*]}`: "{[chat responses] [*-mini gpt-*]}",
		`{models: "a*, b*"}`: "{[] [a* b*]}",
		`{model: a}`:         `config.yaml:3: unknown key "model"`,
		`{models: []}`:       "one or more names",
		`{models: [*mini]}`:  "quotes around",
		`chat`:               "match needs protocols, models or both",
		``:                   "match needs protocols, models or both",
	} {
		s, err := load(t, "routes:\n  a:\n    match: "+match+"\n")
		if got := fmt.Sprint(s.Routes["a"].Match, err); !strings.Contains(got, want) {
			t.Errorf("%s: want %s, got %s", match, want, got)
		}
	}
}

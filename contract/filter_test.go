package contract

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
)

type findings struct {
	Text, Action     string
	Patches, Queries []string
}

// filterInPieces feeds text to a filter size bytes at a time.
func filterInPieces(text string, size int) findings {
	f := Filter{WantPatch: true, WantRecall: true, KeepAction: func(action string) bool { return strings.Contains(action, `"name"`) }}
	var out strings.Builder
	for ; len(text) > size; text = text[size:] {
		out.WriteString(f.Write(text[:size]))
	}
	out.WriteString(f.Write(text))
	out.WriteString(f.End())
	return findings{out.String(), f.Action, f.Patches, f.Queries}
}

var filterCases = map[string]findings{
	"a < b, and <state> too\n":                                    {Text: "a < b, and <state> too\n"},
	"Done.\n\n<state_patch>{\"a\":1}</state_patch>":               {Text: "Done.", Patches: []string{`{"a":1}`}},
	"<state_patch>```json\n{}\n```</state_patch>ls":               {Text: "ls", Patches: []string{`{}`}},
	`x<state_patch>{"a":"</state_patch>"}</state_patch>y`:         {Text: "xy", Patches: []string{`{"a":"</state_patch>"}`}},
	`x<state_patch>{"cut":"sho`:                                   {Text: "x", Patches: []string{`{"cut":"sho`}},
	"The <state_patch> tag is mine.":                              {Text: "The <state_patch> tag is mine."},
	`{"state_patch":{"a":1},"action":"go"}`:                       {Text: "go", Patches: []string{`{"a":1}`}},
	"So:\n```json\n{\"state_patch\":{},\"action\":\"go\"}\n```":   {Text: "So:\ngo", Patches: []string{`{}`}},
	`{"state_patch":{},"action":{"name":"ls"}}`:                   {Action: `{"name":"ls"}`, Patches: []string{`{}`}},
	`<execution_state>{"a":1}</execution_state>Hi.`:               {Text: "Hi."},
	"<execution_state>{ is how it begins":                         {Text: "<execution_state>{ is how it begins"},
	`{"answer":42}`:                                               {Text: `{"answer":42}`},
	"<recall> #3 </recall>":                                       {Queries: []string{"#3"}},
	"<recall>never closed":                                        {Queries: []string{"never closed"}},
	"Write `<recall>x</recall>` to ask.":                          {Text: "Write `<recall>x</recall>` to ask."},
	"\u00a0\n<state_patch>{}</state_patch>":                       {Text: "\u00a0", Patches: []string{`{}`}},
	"<state_patch>{}</state_patch><state_patch>[]</state_patch>.": {Text: ".", Patches: []string{`{}`, `[]`}},
}

func TestFilter(t *testing.T) {
	for text, want := range filterCases {
		for size := 1; size <= len(text); size++ {
			if got := filterInPieces(text, size); !reflect.DeepEqual(got, want) {
				t.Fatalf("%q in pieces of %d: got %#v, want %#v", text, size, got, want)
			}
		}
	}
}

func TestFilterHoldsOnlyWhatMayBeAMarker(t *testing.T) {
	f := Filter{WantPatch: true}
	if got := f.Write("a <b> c <sta"); got != "a <b> c " {
		t.Errorf("released %q", got)
	}
	if got := f.Write("rt"); got != "<start" {
		t.Errorf("released %q", got)
	}
}

func TestTakeArgument(t *testing.T) {
	for _, c := range []struct{ arguments, rest, patch string }{
		{`{"n": 9007199254740993, "state_patch": "{}"}`, `{"n": 9007199254740993}`, `{}`},
		{`{"state_patch":{"a":1},"n":1}`, `{"n":1}`, `{"a":1}`},
		{`{"state_patch":null}`, `{}`, ``},
		{`{"word":"state_patch"}`, `{"word":"state_patch"}`, ``},
		{`{"args":{"state_patch":"{}","n":1}}`, `{"args":{"n":1}}`, `{}`},
		{`{"state_patch":"[]","args":{"state_patch":"{}"}}`, `{"args":{}}`, `[]`},
		{`{"n":1,"state_patch":"{\"a`, `{"n":1`, `"{\"a`},
		{`{"n":1,"state_patch":"{"a":1}"}`, `{"n":1}`, `"{"a":1}"}`},
		// Malformed arguments must not turn into a valid call that has none.
		{`{"state_patch":"{}","glob":"\*"}`, `{"glob":"\*"}`, `{}`},
	} {
		if rest, patch := TakeArgument(c.arguments, PatchName); rest != c.rest || patch != c.patch {
			t.Errorf("%s: got %s and %s", c.arguments, rest, patch)
		}
	}
}

func TestReadAnswer(t *testing.T) {
	for _, text := range []string{
		`{"state_patch":{"a":1}}`, `{"state_patch":"{\"a\":1}"}`, `Here: {"state_patch":{"a":1}} Bye.`, "```json\n{\"a\":1}\n```",
		`<think>{"state_patch":{}}</think>{"state_patch":{"a":1}}`, `<state_patch>{"state_patch":{"a":1}}</state_patch>`,
	} {
		if patch, found := ReadAnswer(text, true); !found || patch != `{"a":1}` {
			t.Errorf("%s: got %q, %v", text, patch, found)
		}
	}
	if _, found := ReadAnswer(`{"command":"ls"}`, false); found {
		t.Error("the agent's next action was taken for a patch")
	}
}

func FuzzFilter(f *testing.F) {
	for text := range filterCases {
		f.Add(text, "a value", uint8(2))
	}
	f.Fuzz(func(t *testing.T, text, value string, size uint8) {
		const secret = "q7PATCHq7"
		if len(text)+len(value) > 8<<10 || strings.Contains(text, "q7") {
			return
		}
		if whole, split := filterInPieces(text, len(text)), filterInPieces(text, int(size)+1); !reflect.DeepEqual(whole, split) {
			t.Fatalf("whole %#v, split %#v", whole, split)
		}
		ReadAnswer(text, true)
		TakeArgument(text, PatchName)

		patch := string(rawjson.Strings("v", value+secret))
		if got := filterInPieces(text+WithPatch(patch), int(size)+1); strings.Contains(got.Text+got.Action, secret) {
			t.Fatalf("released the patch: %#v", got)
		}
		arguments := rawjson.Strings("text", text, PatchName, patch)
		if rest, _ := TakeArgument(string(arguments[:max(0, len(arguments)-int(size))]), PatchName); strings.Contains(rest, secret) {
			t.Fatalf("left the patch in %s", rest)
		}
	})
}

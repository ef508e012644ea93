package contract

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

func TestATagThatIsShownIsText(t *testing.T) {
	const recall, patch = "<recall>x</recall>", `<state_patch>{"a":1}</state_patch>`
	shown := []string{
		`He wrote "use ` + recall + `".`, "“see " + recall + "”", "「" + recall + "」", "'" + recall + "'", "> so " + recall, "Code:\n\n    " + recall,
		"<metrics>\n" + recall + "\n</metrics>", "<precision>1</precision>" + recall, "<p>It is " + recall + "</p>",
	}
	for _, tag := range []string{recall, patch} {
		shown = append(shown, "```xml\n"+tag+"\n```", "~~~\na\n\n"+tag+"\n~~~\nBye.", "````\n```\n"+tag+"\n```\n````", "```\n"+tag+"```",
			"Use `a "+tag+"`.", "Use `` ` "+tag+" ``", "`"+tag+"`\nBye.")
	}
	cases := map[string]findings{}
	for _, text := range shown {
		cases[text] = findings{Text: text}
		cases[text+"\n"+patch] = findings{Text: text, Patches: []string{`{"a":1}`}}
	}
	for _, before := range []string{"```\na\n```\n", "`a` and \"b\" ", "a stray ` or \"\n", "<think>a <b> c</think>", "Vec<String> is it. ", "It's 5\" long. "} {
		cases[before+recall] = findings{Text: before, Queries: []string{"x"}}
	}
	for _, unclosed := range []string{"```sh\nls ", "a stray ` "} {
		cases[unclosed+patch] = findings{Text: unclosed, Patches: []string{`{"a":1}`}}
	}
	for text, want := range cases {
		for size := 1; size <= len(text); size++ {
			if got := filterInPieces(text, size); !reflect.DeepEqual(got, want) {
				t.Errorf("%q in pieces of %d: got %#v, want %#v", text, size, got, want)
				break
			}
		}
	}
}

func TestChunkingChangesNothing(t *testing.T) {
	pieces := []string{"`", "```", "~~~", "\n", " ", "    ", `"`, "“", "> ", "a", "<b>", "</b>", "{}",
		recallOpen, recallClose, RecallRequest("x"), patchOpen, patchClose, WithPatch("{}"), `{"state_patch":{}}`}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		var b strings.Builder
		for range 1 + random.IntN(12) {
			b.WriteString(pieces[random.IntN(len(pieces))])
		}
		text, size := b.String(), 1+random.IntN(9)
		if whole, split := filterInPieces(text, len(text)), filterInPieces(text, size); !reflect.DeepEqual(whole, split) {
			t.Fatalf("%q: whole %#v, in pieces of %d %#v", text, whole, size, split)
		}
	}
}

func TestAnUnaskedPatchLeavesTheAgentsJSONWhole(t *testing.T) {
	for _, c := range []struct {
		text, want string
		structured bool
	}{
		{`{"state_patch":{"a":1}}`, ``, false},
		{`{"state_patch":{"a":1},"answer":42}`, `{"answer":42}`, false},
		{`{"state_patch":{"a":1},"action":"go"}`, `{"action":"go"}`, true},
		{`{"doc":"<state_patch>{}</state_patch>"}`, `{"doc":"<state_patch>{}</state_patch>"}`, true},
	} {
		f := Filter{WantPatch: true, Unasked: true, Structured: c.structured}
		if got := f.Write(c.text) + f.End(); got != c.want {
			t.Errorf("%s: got %s, want %s", c.text, got, c.want)
		}
	}
	f := Filter{WantPatch: true, Unasked: true}
	if got := f.Write(`{"answer":`); got != `{"answer":` {
		t.Errorf("held the agent's JSON, and released %q", got)
	}
}

func TestAFoldsAnswerMayBeFenced(t *testing.T) {
	if patch, _ := ReadAnswer("```xml\n<state_patch>{\"a\":1}</state_patch>\n```", false); patch != `{"a":1}` {
		t.Errorf("got %q", patch)
	}
}

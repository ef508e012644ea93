package skills

import (
	"testing"

	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/tokenize"
)

func TestGeneralPromptFitsItsBudget(t *testing.T) {
	s, err := Bundled().Get("")
	if err != nil {
		t.Fatal(err)
	}
	for _, inline := range []contract.Inline{{Parameter: "state_patch", Uncovered: 1}, {}} {
		text := contract.Notes{
			Instructions: s.Instructions(s.Initial), State: s.Initial, MaxBytes: s.MaxBytes, Recall: s.Recall, Inline: &inline,
		}.Text()
		tokens := tokenize.Count(text)
		t.Logf("%d tokens:\n%s", tokens, text)
		if tokens > 450 {
			t.Errorf("the prompt is %d tokens, over 450", tokens)
		}
	}
}

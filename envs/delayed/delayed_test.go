package delayed

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stateproxy/stateproxy/envs"
)

func TestAnAnswerWasShownOnceAndLongBefore(t *testing.T) {
	question := regexp.MustCompile(`which (\w+) (parcel_\d+) had`)
	w := New(envs.Options{Seed: 3, Steps: 200, DriftEvery: 9})
	shown := []string{w.Brief().Task}
	for !w.Done() {
		var action envs.Action
		if asked := question.FindStringSubmatch(shown[len(shown)-1]); asked != nil {
			at := slices.IndexFunc(shown, func(text string) bool { return strings.Contains(text, asked[2]) })
			answer := regexp.MustCompile(asked[1] + `_\d+`).FindString(shown[at])
			if age := len(shown) - 1 - at; at == 0 || age < Delay || strings.Count(strings.Join(shown, "\n"), answer) != 1 {
				t.Errorf("%s was shown %d steps ago, or more than once", answer, age)
			}
			action = envs.Action{Tool: "answer", Arguments: map[string]string{"text": answer}}
		}
		shown = append(shown, w.Act(action))
	}
	if score := w.Score(); score != (envs.Score{Correct: 32, Possible: 32, Mistakes: 168}) {
		t.Errorf("%+v", score)
	}
}

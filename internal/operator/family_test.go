package operator

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stateproxy/stateproxy/baseline"
)

func TestNestListsEachSessionOnce(t *testing.T) {
	for given, want := range map[string]string{
		"c<b x b<a a d<a": "a0 b1 c2 d1 x0",
		"a<gone b":        "a0 b0",
		"a<b b<a c<c":     "a0 b1 c0",
	} {
		var sessions []Summary
		for entry := range strings.FieldsSeq(given) {
			id, parent, _ := strings.Cut(entry, "<")
			sessions = append(sessions, summarise(&baseline.Session{ID: id, Parent: parent}))
		}
		var got []string
		for _, s := range nest(sessions) {
			got = append(got, fmt.Sprint(s.ID, s.Depth))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: want %s, got %v", given, want, got)
		}
	}
}

package compactor

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/tokenize"
)

// historyOfResults has an exchange for each result, whose call has the given arguments.
func historyOfResults(arguments string, results ...string) *Conversation {
	contents := []Content{{Role: User, Text: "the task"}}
	for _, result := range results {
		contents = append(contents, Content{Role: Assistant, Calls: []Call{{Name: "run", Arguments: arguments}}}, Content{Role: Tool, Text: result})
	}
	c := &Conversation{Read: func(m Message) Content {
		i, _ := strconv.Atoi(string(m.Raw))
		return contents[i]
	}}
	for i, content := range contents {
		c.Messages = append(c.Messages, Message{Raw: []byte(strconv.Itoa(i)), Summary: Summarize(content)})
	}
	c.Split(0)
	return c
}

func numberedLines(name string, from, to int) string {
	var b strings.Builder
	for line := from; line <= to; line++ {
		fmt.Fprintf(&b, "%6d→let %s_%d = naïve(%d);\n", line, name, line, line)
	}
	return b.String()
}

func TestRecallRanksWhatWasAskedForFirst(t *testing.T) {
	c := historyOfResults(`{"text":"first line\nsecond \"line\""}`,
		numberedLines("a", 1, 900), "the vault code is 4417", "port = 80", "port = 8080", "Code review of the İstanbul vault", "still shown")
	for _, want := range []struct {
		query    string
		exchange int
		text     string
	}{
		{"let a_400 = naïve(400);", 1, numberedLines("a", 400, 470)},
		{"vault code", 2, "4417"},
		{"`4417`", 2, "vault code"},
		{"port", 4, "8080"},
		{"REVIEW vault", 5, "İstanbul"},
		{"#1 a_777", 1, "naïve(778)"},
		{`second "line"`, 5, "first line\nsecond \"line\""},
	} {
		got := c.Recall(want.query, Hidden{Cut: 5}, 2000)
		if len(got) == 0 || got[0].Exchange != want.exchange || !strings.Contains(got[0].Text, want.text) {
			t.Errorf("%q: got %.300v, want exchange %d", want.query, got, want.exchange)
		}
	}
	if got := c.Recall("#3", Hidden{Cut: 5}, 2000); len(got) != 2 || got[1].Text != "port = 80" {
		t.Errorf("#3: got %v, want its call and its result", got)
	}
}

func TestRecallSearchesOnlyWhatIsHidden(t *testing.T) {
	c := historyOfResults("{}", "old", "needle")
	for _, query := range []string{"needle", "task", "", "#9"} {
		if got := c.Recall(query, Hidden{Cut: 1}, 2000); len(got) > 0 {
			t.Errorf("%q: got %v", query, got)
		}
	}
	if got := c.Recall("needle", Hidden{Shortened: []int{4}}, 2000); len(got) != 1 {
		t.Errorf("a shortened result: got %v", got)
	}
}

func TestANameThatOccursEverywhereDoesNotFillTheBudget(t *testing.T) {
	var results []string
	for i := range 30 {
		results = append(results, numberedLines(fmt.Sprint("a", i), 1, 50)+"see main.go\n"+numberedLines(fmt.Sprint("b", i), 1, 200))
	}
	got := historyOfResults("{}", results...).Recall("main.go", Hidden{Cut: 30}, 2000)
	if size := excerptTokens(got); len(got) != maxExcerpts || size > 1300 {
		t.Errorf("%d excerpts of %d tokens", len(got), size)
	}
}

func excerptTokens(quotes []contract.Quote) (tokens int) {
	for _, q := range quotes {
		tokens += tokenize.Count(q.Text)
	}
	return tokens
}

func TestExcerptsAreVerbatimAndWithinTheBudget(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	pieces := []string{"alpha", "Beta", " ", "\n", "日本語", "İ", "🙂", "(x)", strings.Repeat("z", 300)}
	text := func(n int) (s string) {
		for range n {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	found := 0
	for range 200 {
		results := []string{text(random.IntN(200)), text(random.IntN(20)), text(random.IntN(200))}
		query, budget := text(1+random.IntN(3)), random.IntN(1500)-50
		got := historyOfResults("{}", results...).Recall(query, Hidden{Cut: 3}, budget)
		for _, q := range got {
			if found++; !utf8.ValidString(q.Text) || !strings.Contains(results[q.Exchange-1], q.Text) {
				t.Fatalf("%q: %q is not in exchange %d", query, q.Text, q.Exchange)
			}
		}
		if size := excerptTokens(got); size > max(budget, 0) {
			t.Fatalf("%q: %d tokens in a budget of %d", query, size, budget)
		}
	}
	if found < 200 {
		t.Errorf("only %d excerpts were checked", found)
	}
}

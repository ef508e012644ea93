package contract

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestMerge(t *testing.T) {
	for _, c := range [][3]string{
		// The test cases of RFC 7386, appendix A.
		{`{"a":"b"}`, `{"a":"c"}`, `{"a":"c"}`},
		{`{"a":"b"}`, `{"b":"c"}`, `{"a":"b","b":"c"}`},
		{`{"a":"b"}`, `{"a":null}`, `{}`},
		{`{"a":"b","b":"c"}`, `{"a":null}`, `{"b":"c"}`},
		{`{"a":["b"]}`, `{"a":"c"}`, `{"a":"c"}`},
		{`{"a":"c"}`, `{"a":["b"]}`, `{"a":["b"]}`},
		{`{"a":{"b":"c"}}`, `{"a":{"b":"d","c":null}}`, `{"a":{"b":"d"}}`},
		{`{"a":[{"b":"c"}]}`, `{"a":[1]}`, `{"a":[1]}`},
		{`["a","b"]`, `["c","d"]`, `["c","d"]`},
		{`{"a":"b"}`, `["c"]`, `["c"]`},
		{`{"a":"foo"}`, `null`, `null`},
		{`{"a":"foo"}`, `"bar"`, `"bar"`},
		{`{"e":null}`, `{"a":1}`, `{"e":null,"a":1}`},
		{`[1,2]`, `{"a":"b","c":null}`, `{"a":"b"}`},
		{`{}`, `{"a":{"bb":{"ccc":null}}}`, `{"a":{"bb":{}}}`},

		{``, ` { "a" : [ 1, null ] } `, `{"a":[1,null]}`},
		{`{"z":12345678901234567890123,"a":1.10}`, `{"m":1e400,"z":2}`, `{"z":2,"a":1.10,"m":1e400}`},
		{`{"\ud800":"\udfff <"}`, `{"\ud801":1}`, `{"\ud800":"\udfff <","\ud801":1}`},
		{`{"\u0061":1}`, `{"a":2}`, `{"\u0061":2}`},
		{`{"s":{"x":1}}`, `{"s":{"x":null},"n":1,"s":{"y":2},"n":3}`, `{"s":{"y":2},"n":3}`},
	} {
		if got, err := Merge([]byte(c[0]), []byte(c[1])); err != nil || string(got) != c[2] {
			t.Errorf("Merge(%s, %s) = %s, %v; want %s", c[0], c[1], got, err, c[2])
		}
	}
}

func TestMergeRefusesWhatIsNotJSON(t *testing.T) {
	for patch, want := range map[string]string{
		``:                          "ends before",
		`{"a":`:                     "ends before",
		`{"a":1}}`:                  "text follows",
		`{"a":1} {}`:                "text follows",
		`{"a":1,}`:                  "invalid character",
		`{"a":[1}}`:                 "invalid character",
		`{a:1}`:                     "invalid character 'a'",
		`{{}:1}`:                    "must be a string",
		strings.Repeat("[", 100000): "nested more than 64",
	} {
		if _, err := Merge([]byte(`{}`), []byte(patch)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("patch %.20s: error %v, want %q", patch, err, want)
		}
	}
}

func TestDiffReproducesAMerge(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	state := []byte(`{}`)
	for range 3000 {
		next, err := Merge(state, []byte(randomObject(random, 3)))
		if err != nil {
			t.Fatal(err)
		}
		patch := Diff(state, next)
		if got, err := Merge(state, patch); err != nil || string(got) != string(next) {
			t.Fatalf("%s + %s = %s, %v; want %s", state, patch, got, err, next)
		}
		if unchanged := Diff(next, next); string(unchanged) != "{}" {
			t.Fatalf("Diff of %s with itself is %s", next, unchanged)
		}
		state = next
	}
}

func randomObject(random *rand.Rand, depth int) string {
	leaves := []string{`null`, `null`, `1`, `1.0`, `"\ud800"`, `[null,{"a":null}]`, `true`, `{}`}
	var members []string
	for _, name := range random.Perm(5)[:random.IntN(4)] {
		value := leaves[random.IntN(len(leaves))]
		if depth > 0 && random.IntN(2) == 0 {
			value = randomObject(random, depth-1)
		}
		members = append(members, fmt.Sprintf(`"k%d":%s`, name, value))
	}
	return "{" + strings.Join(members, ",") + "}"
}

package rawjson

import (
	"strings"
	"testing"
	"time"
)

func TestEditsLeaveOtherBytesAlone(t *testing.T) {
	object := []byte(`{ "z":9007199254740993, "\u0061" : "\ud800<\\", "b":[1, {"a":"}"}] }`)
	for want, got := range map[string][]byte{
		`{ "z":9007199254740993, "\u0061" : 1, "b":[1, {"a":"}"}] }`:                 Set(object, "a", Number(1)),
		`{ "z":9007199254740993, "\u0061" : "\ud800<\\", "b":[1, {"a":"}"}] ,"c":2}`: Set(object, "c", Number(2)),
		`{ "\u0061" : "\ud800<\\" }`:                                                 Delete(object, "z", "b"),
		`"\ud800<\\\n"`:                                                              Extend(Get(object, "a"), "\n"),
		`[1, {"a":"}"},3]`:                                                           Append(Get(object, "b"), Number(3)),
		`{"a":{"b":[]}}`:                                                             Update(nil, func([]byte) []byte { return Array() }, "a", "b"),
		`{"b":"cut`:                                                                  Delete([]byte(`{"a":1,"b":"cut`), "a"),
	} {
		if string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestCanonical(t *testing.T) {
	same := func(a, b string) bool { return string(Canonical(nil, []byte(a))) == string(Canonical(nil, []byte(b))) }
	if !same(`{"b": [1.0, 2e1], "a": "\u00e9"}`, `{"a":"é","b":[1,20]}`) {
		t.Error("two spellings of one value differ")
	}
	for _, pair := range [][2]string{{`9007199254740993`, `9007199254740992`}, {`[1,2]`, `[2,1]`}, {`[[1],2]`, `[[1,2]]`}, {`"1"`, `1`}} {
		if same(pair[0], pair[1]) {
			t.Errorf("%s and %s are taken for the same", pair[0], pair[1])
		}
	}
}

func TestFragments(t *testing.T) {
	var f Fragments
	for _, c := range [][2]string{{`"a\ud83d"`, "a"}, {`""`, ""}, {`"\ude00"`, "😀"}, {`"\\ud83d"`, `\ud83d`}, {`"\ud83d\ude00"`, "😀"}} {
		if got := f.Decode([]byte(c[0])); got != c[1] {
			t.Errorf("%s gave %q, want %q", c[0], got, c[1])
		}
	}
}

// Stored digests are made of these bytes.
func TestCanonicalKeepsItsSpelling(t *testing.T) {
	got := Canonical([]byte("x"), []byte(`{"b": [1.0, {"z":null, "a b":2e21, "a":"\ud800\u003c\n"}], "a":2, "a":1, "c":1E308}`))
	if want := `x{"a":1,"a":2,"b":[1,{"a b":2000000000000000000000,"a":"` + "\uFFFD" + `<\n","z":null},],"c":1e+308}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func nested(value string, pairs int) []byte {
	return []byte(strings.Repeat(`{"b":[ `, pairs) + value + strings.Repeat(` ],"a":"]"}`, pairs))
}

func TestCanonicalSortsAtEveryDepth(t *testing.T) {
	const pairs = MaxDepth / 2
	want := strings.Repeat(`{"a":"]","b":[`, pairs) + "1" + strings.Repeat(`,]}`, pairs)
	if got := Canonical(nil, nested("1.0", pairs)); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func BenchmarkCanonicalOfDeepValues(b *testing.B) {
	large := "[0" + strings.Repeat(`,"a \"word\""`, 50_000) + "]"
	timed := func(value []byte) time.Duration {
		start := time.Now()
		Canonical(nil, value)
		return time.Since(start)
	}
	var shallow, deep time.Duration
	for b.Loop() {
		shallow, deep = shallow+timed(nested(large, 1)), deep+timed(nested(large, 250))
	}
	ratio := float64(deep) / float64(shallow)
	b.ReportMetric(ratio, "deep/shallow")
	if ratio > 3 {
		b.Errorf("a value 500 levels deep takes %.1f times as long", ratio)
	}
}

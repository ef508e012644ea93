package wire_test

import (
	"fmt"
	"runtime"
	"testing"
	"weak"

	"gotest.tools/v3/assert"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/internal/wire/chat"
)

// talk is a session's request, and the summaries that it last got.
type talk struct {
	body      []byte
	summaries []weak.Pointer[compactor.Summary]
}

func newTalks(sessions, exchanges int) []talk {
	talks := make([]talk, sessions)
	for i := range talks {
		body := fmt.Appendf(nil, `{"messages":[{"role":"user","content":"task %d"}`, i)
		for n := range exchanges {
			body = fmt.Appendf(body, `,{"role":"assistant","tool_calls":[{"id":"call_%012d%012d","function":{"name":"read_file"}}]},`+
				`{"role":"tool","tool_call_id":"call_%012[1]d%012[2]d"}`, i, n)
		}
		talks[i].body = fmt.Append(body, "]}")
	}
	return talks
}

// takeTurns parses each request, and returns the share of messages that were recognised.
func takeTurns(t *testing.T, memo *wire.Memo, talks []talk) float64 {
	known, all := 0, 0
	for i := range talks {
		r, err := wire.Parse(chat.Protocol{}, talks[i].body, memo, "")
		assert.NilError(t, err)
		earlier := talks[i].summaries
		talks[i].summaries = nil
		for n, m := range r.Messages {
			if earlier != nil && earlier[n].Value() == m.Summary {
				known++
			}
			talks[i].summaries = append(talks[i].summaries, weak.Make(m.Summary))
		}
		all += len(r.Messages)
	}
	return float64(known) / float64(all)
}

func liveHeap() float64 {
	var stats runtime.MemStats
	// What earlier tests left in pools and behind weak pointers takes two collections to go.
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func TestMemoHoldsAHistoryOfFortyThousandExchanges(t *testing.T) {
	memo, talks := wire.NewMemo(), newTalks(1, 40_000)
	takeTurns(t, memo, talks)
	assert.Equal(t, takeTurns(t, memo, talks), 1.0)
	// That is a fifth of the messages of 2,000 sessions of 100 exchanges.
	assert.Assert(t, 5*memo.Weight() < 256<<20, memo.Weight())
}

func TestAMemoThatIsTooSmallStillHelps(t *testing.T) {
	roomy, talks := wire.NewMemo(), newTalks(30, 100)
	takeTurns(t, roomy, talks)
	tight := wire.NewMemoOf(roomy.Weight() * 8 / 10)
	for range 3 {
		takeTurns(t, tight, talks)
	}
	known := takeTurns(t, tight, talks)
	assert.Assert(t, known > 0.5 && known < 1, known)
}

func TestMemoStaysWithinItsBudget(t *testing.T) {
	const budget = 4 << 20
	memo := wire.NewMemoOf(budget)
	for _, talk := range newTalks(100, 100) {
		_, err := wire.Parse(chat.Protocol{}, talk.body, memo, "")
		assert.NilError(t, err)
	}
	full := liveHeap()
	memo.Clear()
	held := (full - liveHeap()) / budget
	assert.Assert(t, held > 0.7 && held < 1.1, "it holds %.2f times its budget", held)
}

func TestMemoForgetsSessionsThatHaveEnded(t *testing.T) {
	memo, talks := wire.NewMemo(), newTalks(2, 100)
	takeTurns(t, memo, talks)
	both := memo.Weight()
	for range 5 {
		memo.Age(wire.MemoLife / 2)
		assert.Equal(t, takeTurns(t, memo, talks[:1]), 1.0)
	}
	assert.Equal(t, memo.Weight(), (both+wire.EntryWeight)/2, "they share only the entry for no bytes")
}

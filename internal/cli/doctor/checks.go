package doctor

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/proxy"
)

const greeting = "Reply with the word ready."

func (e *examination) answers(ctx context.Context) (Status, string) {
	a, err := e.ask(ctx, question{mode: proxy.ModeOff, turns: []string{greeting}})
	switch {
	case err != nil:
		return Failed, err.Error()
	case strings.TrimSpace(a.Text) == "":
		return Doubtful, "the reply was empty"
	case a.Usage.Prompt == 0:
		return Doubtful, "it reports no usage, so savings will be estimates"
	}
	return Passed, "it replies and reports usage"
}

func (e *examination) streams(ctx context.Context) (Status, string) {
	a, err := e.ask(ctx, question{mode: proxy.ModeOff, turns: []string{greeting}, stream: true})
	switch {
	case err != nil:
		return Failed, err.Error()
	case !a.streamed:
		return Failed, "it answered a streamed request with one body"
	}
	return Passed, "the stream is whole"
}

func (e *examination) callsTools(ctx context.Context) (Status, string) {
	a, err := e.ask(ctx, question{mode: proxy.ModeOff, turns: []string{"Open locker 12 with the tool."}, tool: true})
	if err != nil {
		return Failed, err.Error()
	}
	if e.hasTools = slices.ContainsFunc(a.Calls, func(call compactor.Call) bool { return call.Name == toolName }); !e.hasTools {
		return Failed, "it was asked to call a tool, and did not"
	}
	return Passed, "it called the tool"
}

// caches sends about 2,400 tokens twice, which is above most providers' least cached prefix.
func (e *examination) caches(ctx context.Context) (Status, string) {
	prompt := rand.Text() + strings.Repeat(" This line only takes up room.", 340) + "\n" + greeting
	var a answer
	for range 2 {
		var err error
		if a, err = e.ask(ctx, question{mode: proxy.ModeOff, turns: []string{prompt}}); err != nil {
			return Doubtful, err.Error()
		}
	}
	switch usage := a.Usage; {
	case !usage.HasCached:
		return Doubtful, "it reports no cached tokens, so savings will be a range"
	case usage.Cached == 0:
		e.cacheMissed = true
		return Doubtful, fmt.Sprintf("none of %d repeated tokens was cached; some caches need longer prompts, or cache_control marks", usage.Prompt)
	default:
		return Passed, fmt.Sprintf("%d of %d repeated tokens were cached", usage.Cached, usage.Prompt)
	}
}

// fact has to reach the state: an empty patch is valid, and useless.
const fact = "4817"

// errand is a conversation of that many exchanges, whose first holds the fact.
func errand(exchanges int) []string {
	turns := []string{"Find out which locker holds the parcel, remember its number, and open it.", "Which locker is it?", "The parcel is in locker " + fact + "."}
	for i := 1; i < exchanges; i++ {
		turns = append(turns, fmt.Sprintf("Is door %d clear?", i), fmt.Sprintf("Door %d is clear.", i))
	}
	return turns
}

func (e *examination) patches(ctx context.Context) (Status, string) {
	a, err := e.ask(ctx, question{mode: proxy.ModeStep, turns: errand(1), tool: e.hasTools})
	if err != nil {
		return Failed, err.Error()
	}
	return judge(a.rows)
}

// folds sends more exchanges without a patch than step mode lets pile up.
func (e *examination) folds(ctx context.Context) (Status, string) {
	a, err := e.ask(ctx, question{mode: proxy.ModeStep, turns: errand(8), tool: e.hasTools})
	if err != nil {
		return Failed, err.Error()
	}
	rows := slices.DeleteFunc(a.rows, func(row baseline.Call) bool { return row.Kind != baseline.KindFold && row.Kind != baseline.KindRepair })
	return judge(rows)
}

func judge(rows []baseline.Call) (Status, string) {
	fault := "the model wrote no patch"
	for _, row := range rows {
		switch change := row.Change; {
		case row.Failed:
			fault = fmt.Sprintf("the endpoint refused the request for a patch (status %d)", row.Status)
		case change == nil || change.Outcome == baseline.PatchMissing:
		case change.Outcome == baseline.PatchRejected:
			fault = "the patch was invalid: " + strings.Join(change.Violations, "; ")
		case !strings.Contains(string(change.Patch), fact):
			return Failed, "the patch was valid, but left out the one fact that mattered"
		case row.Kind == baseline.KindRepair:
			return Doubtful, "the patch was valid only after a repair call"
		default:
			return Passed, "the patch was valid, and kept the fact that mattered"
		}
	}
	return Failed, fault
}

package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/proxy"
)

const (
	// fact has to reach the state: an empty patch is valid, and useless.
	fact = "4817"
	// largestPatch is a state of the default 12,000 bytes, in tokens.
	largestPatch = 4000
)

// errand is a conversation of that many exchanges, whose first holds the fact.
func (e *examination) errand(exchanges int) []string {
	turns := []string{e.padding + "Find out which locker holds the parcel, remember its number, and open it.", "Which locker is it?", "The parcel is in locker " + fact + "."}
	for i := 1; i < exchanges; i++ {
		turns = append(turns, fmt.Sprintf("Is door %d clear?", i), fmt.Sprintf("Door %d is clear.", i))
	}
	return turns
}

func (e *examination) patches(ctx context.Context) finding {
	if e.cacheWorks() && !e.foldsElsewhere() {
		e.padding = filler(cacheable)
	}
	a, err := e.ask(ctx, question{mode: proxy.ModeStep, turns: e.errand(1), tool: e.hasTools})
	if err != nil {
		return failed("").because(err)
	}
	return judge(a.rows)
}

// folds sends more exchanges without a patch than step mode lets pile up. They
// begin as the patch check's did, so the fold can read that call's cache.
func (e *examination) folds(ctx context.Context) finding {
	a, err := e.ask(ctx, question{mode: proxy.ModeStep, turns: e.errand(8), tool: e.hasTools})
	if err != nil {
		return failed("").because(err)
	}
	return judge(slices.DeleteFunc(a.rows, func(row baseline.Call) bool { return row.Kind != baseline.KindFold && row.Kind != baseline.KindRepair }))
}

func (e *examination) foldsElsewhere() bool {
	return e.route.FoldModel != "" && e.route.FoldModel != e.Model
}

func judge(rows []baseline.Call) finding {
	fault := failed("the model wrote no patch")
	for _, row := range rows {
		switch change := row.Change; {
		case row.Failed:
			fault = failed("the endpoint refused the request for a patch (status %d)", row.Status)
		case change == nil || change.Outcome == baseline.PatchMissing:
		case change.Outcome == baseline.PatchRejected:
			fault = failed("the patch was invalid (%s)", change.Fault)
			fault.said = strings.Join(change.Violations, "; ")
		case !strings.Contains(string(change.Patch), fact):
			return failed("the patch was valid, but left out the one fact that mattered")
		case row.Kind == baseline.KindRepair:
			return doubtful("the patch was valid only after a repair call")
		default:
			return passed("the patch was valid, and kept the fact that mattered")
		}
	}
	return fault
}

// foldCalls are the fold check's calls for a patch that the endpoint answered.
func (e *examination) foldCalls() []Call {
	return slices.DeleteFunc(e.witness.seen(checkFold), func(c Call) bool { return !c.isFold() || c.Failed })
}

func (e *examination) foldLimit(context.Context) finding {
	answered := e.foldCalls()[0]
	refused := slices.ContainsFunc(e.witness.seen(checkFold), func(c Call) bool { return c.isFold() && c.Failed && c.OutputLimit > 0 })
	switch limit := answered.OutputLimit; {
	case answered.HitOutputLimit:
		return failed("the fold's answer was cut off after %d tokens; raise the server's output limit", answered.Output)
	case limit == 0 && refused:
		return doubtful("it refuses an output limit, so its own must allow a patch of up to about %d tokens", largestPatch)
	case limit == 0:
		return passed("no limit is sent, as this provider allows the model's whole output")
	case limit < largestPatch:
		return doubtful("the window leaves a fold %d tokens of output, and the largest patch needs about %d", limit, largestPatch)
	default:
		return passed("it accepts an output limit of %d tokens, which the largest patch fits", limit)
	}
}

func (e *examination) foldCache(context.Context) finding {
	if e.foldsElsewhere() {
		return passed("--fold-model has a prompt of its own, so its folds are priced without the cache")
	}
	earlier, folds := e.witness.seen(checkPatch), e.foldCalls()
	if len(earlier) == 0 || earlier[0].Failed || len(folds) == 0 {
		return doubtful("not known, as the call that was to fill the cache failed")
	}
	before, fold := earlier[0], folds[len(folds)-1]
	// Caches round down to blocks, which at this size can cost a fifth.
	if fold.cached()*4 < before.Prompt*3 {
		return doubtful("the fold read only %d of %d repeated tokens from the cache, so folds cost more and auto makes fewer", fold.cached(), before.Prompt)
	}
	return passed("the fold read %d of %d repeated tokens from the cache", fold.cached(), before.Prompt)
}

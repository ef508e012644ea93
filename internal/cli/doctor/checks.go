package doctor

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/proxy"
)

const (
	greeting = "Reply with the word ready."
	// cacheable is above most providers' least cached prefix, in tokens.
	cacheable = 2400
)

// filler is about that many tokens that no cache has seen.
func filler(tokens int) string {
	const line, lineTokens = " This line only takes up room.", 7
	return rand.Text() + strings.Repeat(line, tokens/lineTokens) + "\n"
}

func (e *examination) answers(ctx context.Context) finding {
	q := question{mode: proxy.ModeOff, turns: []string{greeting}}
	a, err := e.ask(ctx, q)
	plain := e.witness.last("")
	// No wording is common to the endpoints that only stream, so a stream is tried.
	if err != nil && slices.Contains([]int{http.StatusOK, http.StatusBadRequest, http.StatusUnprocessableEntity}, plain.Status) {
		e.streamsOnly = true
		if streamed, streamErr := e.ask(ctx, q); streamErr == nil {
			a, err = streamed, nil
		}
	}
	switch {
	case err != nil:
		return failed("").because(err)
	case strings.TrimSpace(a.Text) == "":
		return doubtful("the reply was empty")
	case a.Usage.Prompt == 0:
		return doubtful("it reports no usage, so savings will be estimates")
	}
	return passed("it replies and reports usage")
}

func (e *examination) streams(ctx context.Context) finding {
	if _, err := e.ask(ctx, question{mode: proxy.ModeOff, turns: []string{greeting}, stream: true}); err != nil {
		return failed("").because(err)
	}
	call := e.witness.last(checkStreams)
	if !call.Streamed {
		return failed("it answered a streamed request with one body")
	}
	found := passed("the stream is whole")
	if !call.LabelledStream {
		found.words += ", though its Content-Type is not text/event-stream"
	}
	if e.streamsOnly {
		found.words += "; it refuses a request that is not streamed"
	}
	return found
}

func (e *examination) callsTools(ctx context.Context) finding {
	a, err := e.ask(ctx, question{mode: proxy.ModeOff, turns: []string{"Open locker 12 with the tool."}, tool: true})
	if err != nil {
		return failed("").because(err)
	}
	e.hasTools = slices.ContainsFunc(a.Calls, func(call compactor.Call) bool { return call.Name == toolName })
	if !e.hasTools {
		return failed("it was asked to call a tool, and did not")
	}
	return passed("it called the tool")
}

func (e *examination) caches(ctx context.Context) finding {
	q := question{mode: proxy.ModeOff, turns: []string{filler(cacheable) + greeting}}
	var first, again Call
	for _, call := range []*Call{&first, &again} {
		if _, err := e.ask(ctx, q); err != nil {
			return doubtful("").because(err)
		}
		*call = e.witness.last(checkCache)
	}
	if again.Cached == nil {
		return doubtful("its usage has no count of cached tokens, so savings cannot be exact")
	}
	if again.cached() == 0 {
		e.cacheMissed = true
		return doubtful("none of %d repeated tokens was cached; some caches need longer prompts, or cache_control marks", again.Prompt)
	}
	found := passed("%d of %d repeated tokens were cached", again.cached(), again.Prompt)
	if again.CachedApart {
		found.words += "; its prompt count leaves them out"
	}
	if first.Cached == nil {
		found.words += "; it gives no count on a miss"
	}
	return found
}

func (e *examination) cacheWorks() bool { return e.witness.last(checkCache).cached() > 0 }

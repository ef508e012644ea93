package replay

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/sim/promptcache"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/tokenize"
)

// The sizes, in tokens, of what a model would have written.
const (
	foldTokens  = compactor.AssumedFoldOutput
	stateTokens = compactor.AssumedStateTokens
	// patchTokens is an inline patch, by which Σ grows until it is full.
	patchTokens = 100
)

// statePatch makes Σ the assumed size, and different at each call.
func statePatch(call int) string {
	return fmt.Sprintf(`{"next":"%d%s"}`, call, filler(stateTokens-5))
}

// inlinePatch rewrites one part of Σ in turn.
func inlinePatch(call int) string {
	return fmt.Sprintf(`{"facts":{"%d":"%d%s"}}`, call%(stateTokens/patchTokens), call, filler(patchTokens-6))
}

// provider answers with a run's recorded replies, and bills against a cache.
// It is a transport, so a replay opens no connection.
type provider struct {
	run  *Run
	memo *wire.Memo
	// inline is set where replies carry the patches that are asked for.
	inline     bool
	author     author
	terms      terms
	foldOutput int

	mu    sync.Mutex
	call  int
	cache cache
	bill
}

func (p *provider) begin(call int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.call, p.calls = call, append(p.calls, nil)
	if p.terms.expired[call] {
		p.cache.root = promptcache.Node{}
	}
}

// RoundTrip implements http.RoundTripper.
func (p *provider) RoundTrip(r *http.Request) (*http.Response, error) {
	defer r.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, r.ContentLength+bytes.MinRead))
	if _, err := body.ReadFrom(r.Body); err != nil {
		return nil, err
	}
	answer, err := p.answer(body.Bytes(), r.Header.Get("X-Stateproxy-Call") != "")
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}},
		ContentLength: int64(len(answer)), Body: io.NopCloser(bytes.NewReader(answer)), Request: r,
	}, nil
}

func (p *provider) answer(body []byte, fold bool) ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	request, err := wire.Parse(p.run.whole.Protocol, body, p.memo, "")
	if err != nil {
		return nil, err
	}
	request.Split(0)
	reply, output := p.recordedReply(request)
	if fold {
		text := `{"` + contract.PatchName + `":` + p.author.patch(p.call, p.inline) + `}`
		reply, output = [][]byte{p.run.message(compactor.Assistant, text).Raw}, p.foldOutput
	}
	usage := usageOf(request.TotalTokens(), p.cache.add(request), output)
	if fold {
		p.addFold(p.terms.Tariff, usage, p.call)
	} else {
		p.addCall(p.terms.Tariff, usage, p.run.whole.ProcedureTokens(), p.newest(request))
	}
	reported := wire.Usage{Prompt: int(usage.Prompt), Cached: int(usage.Cached), Written: int(usage.Written), Output: output}
	return request.Protocol.Answer("resp_"+strconv.Itoa(p.call), reply, reported), nil
}

// newest is the size of the last exchange as it was sent. With --keep 0 it is part of the notes.
func (p *provider) newest(request *wire.Request) int {
	if request.Len() == 0 {
		return p.run.newest(p.call)
	}
	return request.Tokens(request.Len()-1, request.Len())
}

// booked sees the proxy's ledger.
func (p *provider) booked(row baseline.Call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if row.Change != nil && row.Change.Outcome == baseline.PatchRejected {
		p.rejected++
	}
}

func (p *provider) recordedReply(request *wire.Request) (reply [][]byte, output int) {
	calls := 0
	for _, m := range p.run.reply(p.call) {
		reply, output = append(reply, m.Raw), output+p.run.whole.Size(m)
		calls += len(request.Protocol.Read(m.Raw).Calls)
	}
	if !p.inline || p.author.skill.Derived() || !asksForPatch(request) {
		return reply, output
	}
	patch := p.author.patch(p.call, true)
	patches := wire.Patches{Text: patch}
	if calls > 0 && request.HasTools {
		patches = wire.Patches{Calls: []string{patch}}
	}
	request.Protocol.Restore(reply, patches, p.run.whole.PatchParameter())
	// In a log without tools, a reply may have only calls, and so no text that could end in the patch.
	if slices.EqualFunc(reply, p.run.reply(p.call), func(sent []byte, m compactor.Message) bool { return bytes.Equal(sent, m.Raw) }) {
		reply = slices.Insert(reply, 0, request.Protocol.Message(compactor.Assistant, contract.WithPatch(patch)))
	}
	return reply, output + tokenize.Count(contract.WithPatch(patch))
}

func asksForPatch(request *wire.Request) bool {
	for _, m := range request.Messages[:request.End(0)] {
		if m.Role == compactor.User && bytes.Contains(m.Raw, []byte("<"+contract.PatchName+">")) {
			return true
		}
	}
	return false
}

package eval

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/cli/replay"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/proxy"
	"github.com/stateproxy/stateproxy/session"
	"github.com/stateproxy/stateproxy/session/memory"
)

// asker gets the answer to one call. place tells apart calls that have the same body.
type asker func(place string, request *wire.Request, body []byte, purpose string) (*answer, error)

// stage is a real proxy with a fresh store, and stands as its upstream. It
// answers the agent's calls from the log, and passes folds and trials to ask.
type stage struct {
	*script
	ask   asker
	proxy *proxy.Proxy
	store *store
	memo  *wire.Memo
	cache replay.Cache

	mu   sync.Mutex
	call int
	// folds counts those of this call, and trial is nil while the log is played.
	folds int
	trial *trial
	rows  []baseline.Call
}

// trial is one call that the model answers through the proxy.
type trial struct {
	// shown are the prompts that the model answered, and outputs the sizes of its replies.
	shown   []*wire.Request
	outputs []int
	recalls int
	// cut is set once the proxy has sent less than the whole history.
	cut bool
	// reply is what the agent would have got.
	reply *answer
}

// store forgets what a trial writes, so that the run goes on as it was recorded.
type store struct {
	session.Store
	frozen atomic.Bool
}

func (s *store) Put(ctx context.Context, writes ...session.Write) ([]bool, error) {
	if s.frozen.Load() {
		return make([]bool, len(writes)), nil
	}
	return s.Store.Put(ctx, writes...)
}

// ample outlasts a run. Each real call has its own time limit, which a wait for a rate limit is no part of.
const ample = 30 * 24 * time.Hour

func newStage(script *script, config proxy.Config, ask asker) (s *stage, err error) {
	s = &stage{script: script, ask: ask, store: &store{Store: memory.New(ample)}, memo: wire.NewMemo()}
	config.FoldTimeout = ample
	s.proxy, err = proxy.New(proxy.Config{Route: config.Route, Skills: config.Skills, Store: s.store, Transport: s, OnCall: s.book, MaxBody: 1 << 30})
	return s, err
}

func (s *stage) book(row baseline.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rows = append(s.rows, row)
}

// play makes call n with its recorded reply, and returns the ledger's rows.
func (s *stage) play(ctx context.Context, n int) ([]baseline.Call, error) {
	_, err := s.send(ctx, n, nil)
	return s.rows, err
}

// try has the model answer call n, and leaves no trace in the store.
func (s *stage) try(ctx context.Context, n int) (t *trial, err error) {
	t = new(trial)
	t.reply, err = s.send(ctx, n, t)
	return t, err
}

// send returns once any fold has landed.
func (s *stage) send(ctx context.Context, n int, t *trial) (*answer, error) {
	s.mu.Lock()
	s.call, s.folds, s.trial, s.rows = n, 0, t, nil
	s.mu.Unlock()
	s.store.frozen.Store(t != nil)
	protocol, recorder := s.whole.Protocol, httptest.NewRecorder()
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1"+protocol.Path(), bytes.NewReader(s.request(n)))
	s.proxy.ServeHTTP(recorder, request)
	// A fold ends soon after ctx does, and must not outlive its call.
	if err := s.proxy.Flush(context.WithoutCancel(ctx)); err != nil {
		return nil, err
	}
	return &answer{Status: recorder.Code, Body: recorder.Body.String()}, context.Cause(ctx)
}

var errNotAsked = errors.New("this call is no part of the evaluation")

// RoundTrip implements http.RoundTripper.
func (s *stage) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodPost {
		return (&answer{Status: http.StatusNotFound}).response(), nil // the window has been asked for already
	}
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	request, err := parse(s.whole.Protocol, body, s.memo)
	if err != nil {
		return nil, err
	}
	var got *answer
	switch purpose := r.Header.Get(headerCall); {
	case writesState(purpose):
		got, err = s.fold(request, body, purpose)
	case s.trial != nil:
		got, err = s.decide(request, body, purpose)
	default:
		messages, output := s.reply(s.call)
		got = s.simulate(request, messages, output)
	}
	if err != nil {
		return nil, err
	}
	return got.response(), nil
}

func writesState(purpose string) bool {
	return purpose == string(baseline.KindFold) || purpose == string(baseline.KindRepair)
}

// simulate bills a reply as a provider would that had seen the whole run.
func (s *stage) simulate(request *wire.Request, messages [][]byte, output int) *answer {
	body := request.Protocol.Answer("resp_"+strconv.Itoa(s.call), messages, s.cache.Bill(request, output))
	return &answer{Status: http.StatusOK, Body: string(body)}
}

// fold keeps the model's words and their size. The real cache has missed the
// calls before, and the proxy would learn from its count that folds are dear.
func (s *stage) fold(request *wire.Request, body []byte, purpose string) (*answer, error) {
	if s.trial != nil && len(s.trial.shown) > 0 {
		return nil, errNotAsked // it would follow the trial's reply, which is thrown away
	}
	// A fold that a trial waits for has the same place when the call is played, and is paid for once.
	s.folds++
	got, err := s.ask(s.place(s.call, "fold", s.folds), request, body, purpose)
	if err != nil || s.trial != nil {
		return got, err
	}
	reply, err := got.read(request.Protocol)
	if err != nil {
		return got, nil //nolint:nilerr // the proxy deals with a refusal
	}
	message := request.Protocol.Message(compactor.Assistant, reply.Written)
	return s.simulate(request, [][]byte{message}, outputOf(reply)), nil
}

func (s *stage) decide(request *wire.Request, body []byte, purpose string) (*answer, error) {
	t := s.trial
	shorter := len(request.Messages) < s.whole.End(s.call) || request.TotalTokens() < s.tokens(s.call)
	// A later call that is whole is the proxy's fallback, which an agent would get too.
	if !t.cut && !shorter {
		return nil, errNotAsked
	}
	t.cut = true
	got, err := s.ask(s.place(s.call, "compacted", len(t.shown)), request, body, purpose)
	if err != nil {
		return nil, err
	}
	if reply, err := got.read(request.Protocol); err == nil {
		t.shown, t.outputs = append(t.shown, request), append(t.outputs, outputOf(reply))
		if purpose == string(baseline.KindRecall) {
			t.recalls++
		}
	}
	return got, nil
}

func (s *script) place(call int, what string, count int) string {
	return fmt.Sprintf("run %d, call %d, %s %d", s.index, call, what, count)
}

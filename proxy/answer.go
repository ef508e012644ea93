package proxy

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/step/meter"
	"github.com/stateproxy/stateproxy/internal/step/provider"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/tokenize"
)

const (
	maxRecalls      = 3
	maxGuardRetries = 2
)

// attempts counts the ways in which one request has been sent again.
type attempts struct {
	// purpose is the next call's X-Stateproxy-Call.
	purpose           string
	recalls, refusals int
	// Each of these remedies is tried once.
	nudged, overflowed, unsigned, fellBack bool
	// refusedInline says which rewrite the fall-back gave up.
	refusedInline bool
	// leastScale is a floor on the meter's scale, from a context-length error.
	leastScale float64
}

// answer sends the request until there is a reply for the agent, or an error.
func (t *turn) answer(ctx context.Context) {
	for again := true; again; {
		again = t.attempt(ctx)
	}
}

// attempt makes one call, and reports whether another has been planned.
func (t *turn) attempt(ctx context.Context) (again bool) {
	name := "chat " + t.modelName
	if t.purpose != "" {
		name = "stateproxy " + t.purpose
	}
	callCtx, span := t.proxy.startSpan(ctx, name, trace.SpanKindClient)
	defer span.End()
	start := time.Now()
	reply, err := t.send(callCtx)
	if refused, ok := errors.AsType[*refusal](err); ok {
		row := t.newRow(baseline.KindRetry, start)
		if row.Reason = t.remedy(ctx, refused); row.Reason != "" {
			row.Status, row.Failed = refused.response.StatusCode, true
			t.record(span, &row)
			return true
		}
	}
	if err != nil {
		t.giveUp(ctx, span, err)
		return false
	}
	sent := t.sentTokens()
	kind, why, err := t.followUp(ctx, reply)
	if kind != baseline.KindAgent {
		row := t.newRow(kind, start)
		row.Status, row.Reason = http.StatusOK, why
		t.Meter.Price(&row, meter.Call{
			Prices: t.prices(reply.Model, t.modelName), Reported: reply.Usage, Sent: sent,
			Repeats: min(sent, t.Meter.Sent), Output: func() int { return outputTokens(reply.Reply) },
		})
		t.record(span, &row)
	}
	switch {
	case err != nil:
		t.giveUp(ctx, span, err)
	case kind == baseline.KindAgent:
		t.deliver(ctx, span, reply)
	}
	return err == nil && kind != baseline.KindAgent
}

func (t *turn) record(span trace.Span, row *baseline.Call) {
	row.Layout.Exchanges = t.request.Len()
	describe(span, row)
	t.proxy.books.add(*row)
}

func (t *turn) relayOptions() wire.RelayOptions {
	options := wire.RelayOptions{Stored: t.request.Stored, Parameter: t.plan.edit.Parameter}
	patches, recall := t.plan.inline, t.plan.recall
	// The history that the provider holds may begin with a request that asked for patches.
	if t.mode == ModeStep && t.serverHoldsHistory() {
		patches, options.Parameter = true, t.request.PatchParameter()
	}
	options.HoldCalls, options.HoldAll = patches, t.guarded()
	if patches || recall || options.HoldAll {
		options.NewFilter = func() *contract.Filter {
			return &contract.Filter{WantPatch: patches, WantRecall: recall, KeepAction: func(action string) bool { return t.actionCall(action) != nil }}
		}
	}
	return options
}

func (t *turn) guarded() bool {
	return t.mode != ModeOff && t.skill.Guarded() && !t.serverHoldsHistory() && t.plan.passed != reasonPaused
}

// send makes the planned call, and relays all of the reply but its end.
func (t *turn) send(ctx context.Context) (*modelReply, error) {
	request := t.proxy.newRequest(ctx, t.caller, http.MethodPost, t.path, t.purpose)
	if t.plan.edit.Changes() {
		dropBodyHeaders(request)
		t.plain.attach(request, t.request.Splice(t.plan.edit)...)
	} else {
		t.sent.attach(request, t.sent.bytes)
	}
	response, err := t.proxy.roundTrip(request)
	if err != nil {
		return nil, err
	}
	c, options, streamed := &t.client, t.relayOptions(), isStream(response)
	if streamed {
		why, _ := t.explain()
		if c.label(t.session, why); options.NewFilter != nil {
			c.keepAlive()
		}
	}
	c.mu.Lock()
	c.upstream = response
	c.relay.Begin(options)
	switch {
	case c.started && !streamed:
		err = errors.New("it did not answer a streamed request with a stream")
	case streamed && !options.HoldAll:
		err = c.flush()
	}
	c.mu.Unlock()
	if err != nil {
		_ = response.Body.Close()
		return nil, err
	}

	err = pump(response, c.relay, func(step func()) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		step()
		if c.held = true; !streamed || c.out.Len() == 0 {
			return nil
		}
		return c.flush()
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	// A body that was cut short cannot be cleaned, and may hold a patch.
	if errors.Is(err, errReportedFault) && !streamed && options.NewFilter != nil && !rawjson.Valid(c.out.Bytes()) {
		c.out.Reset()
		err = errEndedEarly
	}
	if err != nil {
		return nil, err
	}
	return t.readReply(c.relay.Reply(), options.Parameter), nil
}

// remedy plans another call after a refusal that the proxy may have caused, or
// can cure. It returns the cause, or "" to give the agent the refusal.
func (t *turn) remedy(ctx context.Context, refused *refusal) string {
	if t.mode == ModeOff || t.serverHoldsHistory() {
		return ""
	}
	if stated, is := provider.TooLong(refused.response.StatusCode, refused.body); is {
		if t.overflowed || t.request.Len() == 0 {
			return ""
		}
		before := t.sentTokens()
		t.learnWindow(stated)
		if t.purpose = ""; t.prepare(ctx) != nil || t.sentTokens() >= before {
			return ""
		}
		return "too-long"
	}
	switch {
	case !refused.malformed():
		return ""
	case !t.unsigned && bytes.Contains(refused.body, []byte("bound to a different conversation")):
		// The checkpoint that knew which reasoning was valid is gone.
		t.unsigned, t.Binds, t.FrameFrom = true, true, t.history.Chain.Len()+1
		if unsign := t.invalidReasoning(); len(unsign) > len(t.plan.edit.Unsign) {
			t.plan.edit.Unsign = unsign
			return "bound-reasoning"
		}
	}
	return t.fallBack()
}

// fallBack plans the agent's original or, if that does not fit, the same cut
// without the inline patch.
func (t *turn) fallBack() string {
	if t.fellBack || !t.plan.edit.Changes() {
		return ""
	}
	t.fellBack, t.refusedInline = true, t.plan.inline
	switch {
	case t.originalFits() && t.plan.passed != "":
		t.plan.edit = wire.Edit{} // removing signed reasoning was the only change
	case t.originalFits():
		t.passThrough(reasonRefused)
	case t.plan.inline:
		t.NoInline = true
		t.layOut(true)
	default:
		return ""
	}
	t.purpose = ""
	return "rewrite-refused"
}

// followUp plans another call if the reply is not for the agent. It returns
// what kind of call the last one turned out to be.
func (t *turn) followUp(ctx context.Context, reply *modelReply) (kind baseline.Kind, why string, err error) {
	if reply.Filter == nil || reply.Committed {
		return baseline.KindAgent, "", nil
	}
	if queries := reply.Filter.Queries; len(queries) > 0 && t.recalls < maxRecalls {
		t.recall(reply, queries)
		return baseline.KindRecall, "", nil
	}
	if reply.onlyNotes() && t.askForAnswer(reply) {
		return baseline.KindRetry, "only-a-patch", nil
	}
	if !t.guarded() {
		return baseline.KindAgent, "", nil
	}
	n := t.request.Len()
	reasons := t.skill.Check(ctx, t.stateJSON(), t.exchanges(t.state.Watermark, n), skillExchange(n+1, reply.action))
	if len(reasons) == 0 {
		return baseline.KindAgent, "", nil
	}
	if t.refusals++; t.refusals > maxGuardRetries {
		err = &problem{http.StatusUnprocessableEntity, "action_refused",
			"The skill " + t.skill.Name + " refused the model's action, and its retries: " + strings.Join(reasons, "; ")}
	} else {
		t.askAgain(callRetry, reply.describe(), contract.Refusal(reasons))
	}
	return baseline.KindRetry, "action-refused", err
}

// askForAnswer plans another call after a reply that had nothing for the agent.
// A model that fails twice is sent the agent's original, and from then on
// writes its patches in folds.
func (t *turn) askForAnswer(reply *modelReply) bool {
	switch {
	case t.plan.inline && !t.nudged && !reply.Truncated:
		t.nudged = true
		t.askAgain(callRetry, reply.Written, contract.OnlyPatch)
	case t.plan.passed == "" && t.originalFits():
		t.NoInline, t.purpose = t.NoInline || t.plan.inline && !reply.Truncated, callRetry
		t.passThrough(reasonNoAnswer)
	default:
		return false
	}
	return true
}

func (t *turn) recall(reply *modelReply, queries []string) {
	t.recalls++
	queries = queries[:min(len(queries), maxRecalls)]
	const wording = 150
	budget := min(t.limits.Recall, t.limits.Hard-t.sentTokens()-wording)
	asked := strings.TrimSpace(reply.Text)
	var excerpts []contract.Quote
	for _, query := range queries {
		asked += contract.RecallRequest(query)
		for _, excerpt := range t.request.Recall(query, t.plan.hidden, budget/len(queries)) {
			if !slices.Contains(excerpts, excerpt) {
				excerpts = append(excerpts, excerpt)
			}
		}
	}
	t.askAgain(callRecall, asked, contract.Recalled(excerpts, t.recalls == maxRecalls))
}

// askAgain extends this request, and no later one, by the model's reply and an answer to it.
func (t *turn) askAgain(purpose, said, answer string) {
	if strings.TrimSpace(said) == "" {
		said = "(nothing)" // providers refuse an empty message
	}
	protocol := t.request.Protocol
	t.plan.edit.Extra = append(t.plan.edit.Extra, protocol.Message(compactor.Assistant, said), protocol.Message(compactor.User, answer))
	size := tokenize.Count(said) + tokenize.Count(answer)
	t.plan.added, t.plan.detour = t.plan.added+size, t.plan.detour+size
	t.purpose = purpose
}

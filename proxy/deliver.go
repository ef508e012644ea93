package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"go.opentelemetry.io/otel/trace"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/step/meter"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/session"
)

// deliver absorbs the reply's patch, stores the checkpoint, and only then
// releases the action.
func (t *turn) deliver(ctx context.Context, span trace.Span, reply *modelReply) {
	layout := t.layout()
	if t.plan.inline {
		t.absorb(ctx, reply)
	}
	t.client.quiet()
	echoes := t.client.relay.Release(reply.delivery)

	why, words := t.explain()
	row := t.agentRow(why, layout)
	row.Status = http.StatusOK
	prices := t.prices(reply.Model, t.modelName)
	t.price(&row, prices, reply)
	n := t.request.Len()
	ending := len(reply.Calls) == 0 && n > 0 && t.request.CallsTools(n)
	if t.mode == ModeOff {
		row.Projected = t.project(prices, row.Cost, row.CachingUnknown, ending)
	}

	// An agent that has hung up never acts on this reply, so its patch must not count.
	if row.Failed = ctx.Err() != nil; !row.Failed {
		t.advance()
		fold := t.schedule(prices, ending)
		row.Change, row.Checkpoint = t.change, string(t.commit(ctx, reply, echoes))
		if row.Session, row.Arm = t.session, t.arm; fold != nil {
			fold.session = t.session
			fold.start(ctx, n, n)
		}
	}
	row.LatencyMS = millisecondsSince(t.start)
	t.record(span, &row)
	t.client.label(t.session, why)
	t.client.finish()
	t.logStep(ctx, &row, words)
}

func (t *turn) layout() baseline.Layout {
	n, cut := t.request.Len(), t.plan.edit.Cut
	return baseline.Layout{
		Exchanges: n, Cut: cut, Watermark: t.state.Watermark, ProcedureTokens: t.request.ProcedureTokens(),
		NotesTokens: t.plan.notes, KeptTokens: t.request.Tokens(cut, n), CutTokens: t.request.Tokens(0, cut),
	}
}

func (t *turn) agentRow(why reason, layout baseline.Layout) baseline.Call {
	row := t.newRow(baseline.KindAgent, t.start)
	row.Reason, row.Layout, row.Capture = string(why), layout, t.capture
	row.ColdStart = t.found.Parent == nil && t.history.Chain.Len() > 0 && !t.serverHoldsHistory()
	// The same test in both arms, so that it selects like with like.
	row.Long = t.request.Tokens(0, layout.Exchanges-t.keep()) >= t.route.FoldAfter
	row.Repeated, row.LoopGuard = t.repeats > 0, t.Guard.Level
	return row
}

func (t *turn) price(row *baseline.Call, prices baseline.Prices, reply *modelReply) {
	extends := t.found.Extends && !t.found.Crossed
	sent := t.sentTokens()
	step := meter.Step{
		Call:     meter.Call{Prices: prices, Reported: reply.Usage, Sent: sent, Output: func() int { return outputTokens(reply.Reply) }},
		Original: t.request.TotalTokens(), Procedure: t.request.ProcedureTokens(), Hidden: patchTokens(reply.patches),
		Steady: t.plan.steady, Detour: t.plan.detour,
		Rewritten: t.plan.edit.Changes(), Extends: extends, Appended: extends && t.plan.frame == t.Frame && t.plan.edit.Extra == nil,
	}
	t.Meter.Record(row, step)
	if meter.Truncated(sent, reply.Usage) && t.model.warnDue("truncated") {
		t.proxy.log.Warn("the upstream counted far fewer tokens than it was sent, so it may be dropping the start of the prompt; "+
			"raise its context (OLLAMA_CONTEXT_LENGTH on Ollama) or set --context-window", "model", t.modelName, "sent", sent, "counted", reply.Usage.Prompt)
	}
}

// advance brings the progress up to date for the next request.
func (t *turn) advance() {
	next := t.history.Chain.Len() + 1
	if t.plan.frame != t.Frame {
		t.Frame, t.FrameFrom, t.Unbound = t.plan.frame, next, nil
	}
	if t.plan.edit.Extra != nil {
		t.Unbound = append(slices.Clone(t.Unbound), next)
	}
	// The original was accepted, so the rewrite was at fault.
	if t.fellBack && t.plan.passed == reasonRefused {
		t.NoInline, t.NoCut = t.NoInline || t.refusedInline, t.NoCut || !t.refusedInline
	}
	// A fold under way shares the old map.
	shown := min(t.state.Watermark, t.request.Len()+1-max(t.limits.Keep, 1))
	t.Patches = maps.Clone(t.Patches)
	maps.DeleteFunc(t.Patches, func(exchange int, _ wire.Patches) bool { return exchange <= shown })
}

func (t *turn) commit(ctx context.Context, reply *modelReply, echoes [][]compactor.Content) (key session.Key) {
	head := &session.Checkpoint{Session: t.session, Arm: t.arm, Fold: t.pending, Lineage: session.Lineage{Patchable: t.plan.inline}}
	if head.Arm == "" {
		head.Arm = t.found.Arm // one forced request does not take a session out of its arm
	}
	if !t.serverHoldsHistory() {
		// Patches may hold invalid UTF-8, in which case the next request starts its bookkeeping afresh.
		head.Progress, _ = json.Marshal(&t.progress)
		replies := make([]session.Turn, len(echoes))
		for i, echo := range echoes {
			replies[i] = compactor.ReplyTurn(echo)
		}
		key = t.proxy.tracker.Commit(ctx, &t.history, &t.found, replies, head, t.state)
		// Twins draw an arm each before they are known to be one session. A request
		// that went through unchanged is the same in either, and takes the session's.
		if head.Session != t.session && t.arm != "" && head.Arm != "" && !t.plan.edit.Changes() {
			t.arm = head.Arm
		}
		t.session = head.Session
	}
	// Any reply that the provider keeps could be continued by its id, but only
	// an opening one, or one of such a chain, is likely to be.
	if t.request.Stored && reply.ID != "" && (t.history.Chain.Len() == 0 || t.request.PreviousResponse != "") {
		t.proxy.tracker.Put(ctx, session.Write{Key: t.responseKey(reply.ID), Checkpoint: &session.Checkpoint{Session: t.session, Arm: head.Arm}})
	}
	return key
}

// giveUp ends a turn that has no reply, and stores nothing.
func (t *turn) giveUp(ctx context.Context, span trace.Span, err error) {
	t.client.quiet()
	why, _ := t.explain()
	row := t.agentRow(why, t.layout())
	row.Status, row.Failed = statusOf(err), true
	refused, isRefusal := errors.AsType[*refusal](err)
	fault, isProblem := errors.AsType[*problem](err)
	if t.client.upstream != nil && !isRefusal && !isProblem {
		// A reply that broke off is still billed for its prompt.
		row.Status = http.StatusOK
		t.price(&row, t.prices(t.modelName), &modelReply{})
	}
	t.record(span, &row)
	t.client.label(t.session, why)
	if ctx.Err() != nil {
		t.proxy.log.Info("the agent hung up; nothing was stored", "session", t.session)
		return
	}
	t.proxy.log.Warn(fmt.Sprintf("step %d failed", t.request.Len()+1), "session", t.session, "error", err)
	switch {
	case isRefusal:
		t.client.relayError(refused)
	case isProblem:
		t.client.fail(fault)
	case errors.Is(err, errReportedFault):
		t.client.finish()
	case t.client.started && !errors.Is(err, errEndedEarly):
		// Agents retry a broken connection more readily than an error event.
		panic(http.ErrAbortHandler)
	default:
		t.client.fail(unreachable(err))
	}
}

func (t *turn) logStep(ctx context.Context, row *baseline.Call, words string) {
	if row.ColdStart && t.route.UpstreamKey == "" && t.proxy.config.TenantHeader == "" && t.model.coldStart() {
		t.proxy.log.Warn("many requests have a history that matches no checkpoint. If the agents' tokens rotate, " +
			"set --tenant-header to a header that stays the same; an agent that rewrites its history also causes this")
	}
	if !t.proxy.log.Enabled(ctx, slog.LevelInfo) {
		return
	}
	message := fmt.Sprintf("step %d: sent %d tokens, pass-through %d; ", row.Layout.Exchanges+1, row.Usage.Prompt, row.Baseline.Prompt)
	if row.Reason == "" {
		message += fmt.Sprintf("cut %d of %d exchanges", row.Layout.Cut, row.Layout.Exchanges)
	} else {
		message += "passed through: " + words
	}
	if row.Change != nil {
		message += "; patch " + row.Change.Outcome
	}
	t.proxy.log.LogAttrs(ctx, slog.LevelInfo, message, slog.String("session", row.Session), slog.String("route", row.Route),
		slog.String("model", row.Model), slog.Int64("ms", int64(row.LatencyMS)))
}

package lineage_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/stateproxy/stateproxy/internal/step/lineage"
	"github.com/stateproxy/stateproxy/session"
)

func TestASessionKeepsItsStateThroughAnOutage(t *testing.T) {
	r, first, second := newReplica(t), reply("one", proofA), reply("two", proofB)
	id := r.answer(newAgent(), mine, first).Session
	next := newAgent().then(first, "result")

	r.backend.broken = true
	r.wantState("the agent, as the store fails", next, mine)
	assert.Assert(t, r.Down())
	r.backend.reads = 0
	r.wantState("another tenant", next.withTenant("other"), "")
	r.wantState("another task", next.withResult(0, "other"), "")
	assert.Equal(t, string(r.answer(next, "", second).State), mine, "the stand-in's record must hold Σ itself")
	assert.Equal(t, r.backend.reads, 0, "requests must not wait for a store that is down")

	r.Watch(t.Context())
	assert.Assert(t, r.Down())
	r.backend.broken = false
	r.Watch(t.Context())
	assert.Assert(t, !r.Down())
	found := r.wantState("the agent, afterwards", next.then(second, "result"), mine)
	assert.Assert(t, found.Extends)
	assert.Equal(t, found.Session, id)
}

func TestMemoryIsNotBelievedWhileTheStoreAnswers(t *testing.T) {
	r, action := newReplica(t), reply("act", proofA)
	head := r.answer(newAgent(), mine, action)
	assert.NilError(t, r.backend.DeleteSession(t.Context(), head.Session))
	r.wantState("a removed session", newAgent().then(action, "result"), "")
}

func TestACallerThatHangsUpIsNoOutage(t *testing.T) {
	r := newReplica(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	r.Put(ctx, session.Write{Key: "key", Checkpoint: &session.Checkpoint{Session: "s"}})
	assert.Assert(t, !r.Down())
	assert.Assert(t, r.another().Get(ctx, "key")[0] != nil)
}

func TestAPauseOutlastsAnOutage(t *testing.T) {
	r := newReplica(t)
	assert.NilError(t, r.backend.SetPaused(t.Context(), "billing", true))
	r.Watch(t.Context())
	r.backend.broken = true
	r.Watch(t.Context())
	assert.Assert(t, r.Paused("billing") && !r.Paused("default"))
}

func (r replica) logging() (replica, *strings.Builder) {
	log := new(strings.Builder)
	r.Tracker = lineage.NewTracker(lineage.NewStore(r.backend, slog.New(slog.NewTextHandler(log, nil))))
	return r, log
}

func TestAStoreThatRefusesWritesIsStillReadAndIsNotCalledWell(t *testing.T) {
	other, first, second := newReplica(t), reply("one", proofA), reply("two", proofB)
	other.answer(newAgent(), mine, first)
	r, log := other.logging()
	r.backend.refuses = func(session.Write) bool { return true }
	r.answer(newAgent().withTenant("other"), "", first)
	for range 5 {
		r.Watch(t.Context())
	}
	assert.Assert(t, r.Down())

	r.backend.writes = 0
	next := newAgent().then(first, "result")
	r.wantState("an agent that another replica served", next, mine)
	r.answer(next, "", second)
	r.wantState("its next step", next.then(second, "result"), mine)
	assert.Equal(t, r.backend.writes, 0, "requests must not wait for writes that fail")
	assert.Equal(t, strings.Count(log.String(), "\n"), 1, log.String())

	r.backend.refuses = nil
	r.Watch(t.Context())
	assert.Assert(t, !r.Down())
	assert.Equal(t, strings.Count(log.String(), "answers again"), 1)
}

func TestAStoreThatTakesOnlyTheProbeIsTriedLessAndLess(t *testing.T) {
	r, log := newReplica(t).logging()
	r.backend.refuses = func(w session.Write) bool { return w.Checkpoint.Session != "" }
	for range 120 {
		r.Put(t.Context(), session.Write{Key: "key", Checkpoint: &session.Checkpoint{Session: "s"}})
		r.Watch(t.Context())
	}
	recoveries := strings.Count(log.String(), "answers again")
	assert.Assert(t, recoveries > 1 && recoveries < 10, "%d recoveries in two minutes", recoveries)
}

func TestARecordThatCannotBeEncodedIsNoOutage(t *testing.T) {
	r, log := newReplica(t).logging()
	r.Put(t.Context(), session.Write{Key: "key", Checkpoint: &session.Checkpoint{Session: "s-1", State: []byte(`{"cut":`)}})
	assert.Assert(t, !r.Down())
	assert.Assert(t, strings.Contains(log.String(), "session=s-1"), log.String())
}

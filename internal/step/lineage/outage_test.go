package lineage_test

import (
	"context"
	"testing"

	"gotest.tools/v3/assert"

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

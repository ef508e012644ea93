package lineage

import (
	"context"
	"strings"

	"github.com/stateproxy/stateproxy/session"
)

// Commit writes heads, aliases and heirs. This file has the other kinds of record.

// FoldRecord is the record of a fold through a watermark. With a nil state it
// says that the fold failed. report is for the request that takes the result.
func (c *Conversation) FoldRecord(id, arm string, through int, state *State, report []byte) session.Checkpoint {
	record := session.Checkpoint{Session: id, Arm: arm, Progress: report}
	record.Lineage.Environment = c.Chain.Environment(c.Pinned + through)
	if state != nil {
		c.Hold(&record, *state)
	}
	return record
}

// MarkCold notes that a history extends no known request, and reports whether
// that was also so one exchange earlier. Such an agent rewrites its history.
func (t *Tracker) MarkCold(ctx context.Context, c *Conversation, id string, turn func(position int) session.Turn) bool {
	mark := func(back int) session.Key {
		at := turn(c.Chain.Len() - back)
		return c.Chain.Key("cold", at.Reply.String(), at.Results.String(), at.CallID)
	}
	earlier := t.Get(ctx, mark(1))[0]
	t.Put(ctx, session.Write{Key: mark(0), Checkpoint: &session.Checkpoint{Session: id}})
	return earlier != nil
}

// MarkResponse notes the session of a reply that the provider keeps.
func (t *Tracker) MarkResponse(ctx context.Context, c *Conversation, response, id, arm string) {
	t.Put(ctx, session.Write{Key: c.Chain.Key("response", response), Checkpoint: &session.Checkpoint{Session: id, Arm: arm}})
}

// FindHeld follows a history that only the provider can read, by the id of its
// conversation or else of its last response.
func (t *Tracker) FindHeld(ctx context.Context, c *Conversation, conversation, response string) Found {
	if conversation != "" {
		return Found{Session: "s-" + strings.ToLower(session.Sum(c.Tenant, conversation).String()[:16])}
	}
	if record := t.Get(ctx, c.Chain.Key("response", response))[0]; record != nil {
		return Found{Session: record.Session, Arm: record.Arm}
	}
	return Found{}
}

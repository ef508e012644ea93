package proxy

import (
	"cmp"
	"context"
	"strings"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/step/lineage"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/session"
	"github.com/stateproxy/stateproxy/skills"
)

// How a patch arrived.
const (
	carrierArgument = "argument"
	carrierMarker   = "marker"
	carrierEnvelope = "envelope"
	carrierFold     = "fold"
	carrierRepair   = "repair"
	carrierRuntime  = "runtime"
)

const (
	maxRepairs = 2
	// maxRejectedBytes bounds what the ledger keeps of a rejected patch.
	maxRejectedBytes = 4096
)

// apply moves the watermark to through if the patches are valid, and changes
// nothing if they are not. It returns the entry for the audit trail.
func (v *view) apply(ctx context.Context, patches []string, through int, carrier string) *baseline.Change {
	update := skills.Update{Secrets: v.secrets, MaxBytes: v.limits.StateBytes}
	for _, patch := range patches {
		update.Patches = append(update.Patches, []byte(patch))
	}
	if v.skill.Reduces() {
		update.Exchanges = v.exchanges(v.state.Watermark, through)
	}
	before := v.stateJSON()
	change := &baseline.Change{Carrier: carrier, From: v.state.Version}
	after, rejection := v.skill.Apply(ctx, before, update)
	if rejection != nil {
		change.Outcome, change.Fault, change.Violations = baseline.PatchRejected, rejection.Fault, rejection.Violations
		change.Rejected = v.recordable(strings.Join(patches, "\n"), rejection)
		return change
	}
	// A version begins with its session's mark, which shows whether that
	// session's log can account for it.
	mark := session.Sum(v.session).String()[:4]
	change.To = mark + session.Sum(v.state.Version, string(after), v.history.Covers(through)).String()[:12]
	change.Outcome, change.Patch = baseline.PatchApplied, contract.Diff(before, after)
	if !strings.HasPrefix(v.state.Version, mark) {
		change.Base = before
	}
	v.state = lineage.State{JSON: after, Watermark: through, Version: change.To}
	return change
}

// recordable is a rejected patch as it may be stored.
func (v *view) recordable(patch string, rejection *contract.Rejection) string {
	for _, secret := range v.secrets {
		if len(secret) >= 8 && strings.Contains(patch, secret) {
			return ""
		}
	}
	if rejection.Fault == contract.FaultSecret {
		return ""
	}
	return strings.ToValidUTF8(patch[:min(len(patch), maxRejectedBytes)], "")
}

func (v *view) exchanges(from, through int) []skills.Exchange {
	exchanges := make([]skills.Exchange, 0, through-from)
	for n := from + 1; n <= through; n++ {
		exchanges = append(exchanges, skillExchange(n, v.request.Step(n)))
	}
	return exchanges
}

func skillExchange(n int, step compactor.Step) skills.Exchange {
	exchange := skills.Exchange{Number: n, Text: step.Text, Observation: step.Observation}
	for i, call := range step.Calls {
		exchange.Calls = append(exchange.Calls, skills.Call{Name: call.Name, Arguments: call.Arguments, Result: step.Results[i]})
	}
	return exchange
}

// absorb applies the patches of the agent's reply, with repairs if need be.
// Without a valid one the watermark stays, and so does the history.
func (t *turn) absorb(ctx context.Context, reply *modelReply) {
	n, patches := t.request.Len(), reply.allPatches()
	if len(patches) == 0 {
		t.change = &baseline.Change{Outcome: baseline.PatchMissing, From: t.state.Version}
		return
	}
	kept := reply.patches
	if t.change = t.apply(ctx, patches, n, reply.carrier); t.change.Outcome == baseline.PatchRejected {
		// A patch that was cut off is missing, in all but name.
		if reply.Truncated {
			return
		}
		repaired, ok := t.repairInline(ctx, reply, strings.Join(patches, "\n"))
		if !ok {
			return
		}
		if kept = (wire.Patches{Text: repaired}); len(reply.Calls) > 0 && t.plan.edit.Parameter != "" {
			kept = wire.Patches{Calls: []string{repaired}}
		}
	} else if len(reply.Filter.Patches) > 1 {
		kept.Text = string(t.change.Patch)
	}
	if t.Patches == nil {
		t.Patches = map[int]wire.Patches{}
	}
	t.Patches[n+1] = kept
}

func (t *turn) repairInline(ctx context.Context, reply *modelReply, patch string) (string, bool) {
	n := t.request.Len()
	if t.request.Tokens(t.state.Watermark, n) > t.pieceBudget(t.modelName) {
		return "", false // a repair could not show all that the patch must absorb
	}
	defer t.ownWork()()
	var quotes []contract.Quote
	for exchange := t.state.Watermark + 1; exchange <= n; exchange++ {
		quotes = append(quotes, t.request.Quotes(exchange)...)
	}
	form := t.flatForm(t.modelName, quotes, n, reply.describe())
	repaired, err := t.repair(ctx, form, patch, t.change, n)
	return repaired, err == nil
}

// repair asks for a rejected patch again, and returns the one that was applied.
func (v *view) repair(ctx context.Context, form foldForm, patch string, rejected *baseline.Change, through int) (string, error) {
	for range maxRepairs {
		if rejected.Fault == contract.FaultReducer {
			break // no patch can mend that
		}
		answer, change, err := v.askForPatch(ctx, form.repairing(patch, rejected.Violations), baseline.KindRepair, through)
		switch {
		case err != nil && change == nil:
			return "", err
		case change.Outcome == baseline.PatchApplied:
			return answer, nil
		case change.Outcome == baseline.PatchRejected:
			rejected = change
		}
		patch = cmp.Or(answer, patch)
	}
	return "", errInvalidPatch
}

package fold

import (
	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/step/patch"
)

// review checks the valid patches of one piece before history is cut against them.
type review struct {
	// start is Σ before the piece, which may take several calls.
	start []byte
	// mayBeEmpty makes an empty Σ a doubt that can stand, like the others.
	mayBeEmpty bool
	// pruning is set once the model has been asked to delete.
	pruning    bool
	challenged bool
	// stood is the doubt that remained after the challenge, if any.
	stood string
}

// newReview lets a task's own Σ be empty. A model that notes nothing looks the same,
// so that takes a Σ that was accepted before, or a request that has no other way on.
func (f *folding) newReview() *review {
	believed := f.state.Watermark > 0 || f.job.Urgency == Needed
	return &review{start: f.shown(), mayBeEmpty: believed && !f.job.Input.Skill.General()}
}

// judge decides on a patch that turns before into after. last is set for the
// part that moves the watermark: an earlier one may well have nothing to add.
func (r *review) judge(before, after []byte, last bool) *contract.Rejection {
	var fault string
	switch {
	case !r.mayBeEmpty && patch.IsEmpty(after) && (last || !patch.IsEmpty(before)):
		return contract.Doubt(contract.FaultEmpty)
	case patch.IsEmpty(after) && !patch.IsEmpty(before):
		fault = contract.FaultLoss
	case last && patch.Same(r.start, after):
		fault = contract.FaultUnchanged
	case !r.pruning && (patch.DeletesMost(before, after) || patch.DeletesMost(r.start, after)):
		fault = contract.FaultLoss
	default:
		return nil
	}
	if !r.challenged {
		return contract.Doubt(fault)
	}
	r.stood = fault
	return nil
}

// challenges reports whether a fault gets the piece's one challenge, and uses it up.
func (r *review) challenges(fault string) bool {
	if r == nil || r.challenged || !isDoubt(fault) {
		return false
	}
	r.challenged = true
	return true
}

func isDoubt(fault string) bool {
	return fault == contract.FaultEmpty || fault == contract.FaultUnchanged || fault == contract.FaultLoss
}

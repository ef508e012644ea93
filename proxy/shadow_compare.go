package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/step/downstream"
	"github.com/stateproxy/stateproxy/internal/step/judge"
	"github.com/stateproxy/stateproxy/internal/step/meter"
	"github.com/stateproxy/stateproxy/internal/step/patch"
	"github.com/stateproxy/stateproxy/internal/step/plan"
	"github.com/stateproxy/stateproxy/internal/step/upstream"
	"github.com/stateproxy/stateproxy/internal/wire"
)

// compare asks the model once more with the whole history and once with the
// compacted prompt, and books how their actions match the one that the agent got.
func compare(ctx context.Context, s *scene, compacted plan.Attempt, given *patch.Reply) error {
	whole := *s
	whole.input = new(*s.input)
	whole.input.Mode = plan.Off
	original, _ := plan.Make(whole.input, plan.Position{}, plan.Tried{})
	again, err := decide(ctx, whole, original)
	if err != nil {
		return err
	}
	point := judge.Point{Full: [2]judge.Action{actionOf(given), again}}
	if point.Compacted, err = decide(ctx, *s, compacted); err != nil {
		return err
	}

	counts := point.Counts()
	verdict := &baseline.Decisions{Points: counts.Points, Full: counts.Full, Compacted: counts.Compacted, Squares: counts.Squares}
	if counts.Compacted == 0 {
		shown, err := wire.Parse(s.request.Protocol, bytes.Join(s.request.Splice(compacted.Plan.Edit), nil), nil, "")
		if err != nil {
			return err
		}
		shown.Split(0)
		kind, _ := judge.Explain(&s.request.Conversation, &shown.Conversation, point.Full[0], point.Compacted)
		verdict.Divergences = map[string]int{string(kind): 1}
	}
	row := s.book.Row(baseline.KindShadow, time.Now())
	row.Reason, row.Verdict, row.Layout.Exchanges = "verdict", verdict, s.request.Len()
	s.book.Queue.Add(row)
	return nil
}

func actionOf(reply *patch.Reply) judge.Action {
	return judge.NewAction(reply.Action.Text, reply.Action.Calls)
}

// decide gets the model's action for a prompt, with any recalls, and books the call.
func decide(ctx context.Context, s scene, a plan.Attempt) (judge.Action, error) {
	ctx, cancel := context.WithTimeout(ctx, s.caller.route.FoldTimeout)
	defer cancel()
	s.out = downstream.New(unseen{}, s.request.Protocol, time.Now())
	defer s.out.Close()
	start := time.Now()
	got, err := s.ask(ctx, a)
	defer got.span.End()

	row := s.book.Row("decision", start)
	row.Status, row.Failed, row.Layout.Exchanges = upstream.StatusOf(err), err != nil, s.request.Len()
	// A call that broke off is still billed for its prompt.
	if _, refused := errors.AsType[*upstream.Refusal](err); !refused {
		reply := cmp.Or(got.reply, &patch.Reply{})
		a.At.Progress.Meter.Price(&row, meter.Call{
			Prices: s.book.Prices(reply.Model, s.input.Model), Reported: reply.Usage, Sent: got.attempt.Plan.Tokens(), Output: reply.OutputTokens,
		})
	}
	s.book.Record(got.span, row)
	if err != nil {
		return judge.Action{}, err
	}
	return actionOf(got.reply), nil
}

package proxy

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/stateproxy/stateproxy/internal/step/body"
	"github.com/stateproxy/stateproxy/internal/step/downstream"
	"github.com/stateproxy/stateproxy/internal/step/genai"
	"github.com/stateproxy/stateproxy/internal/step/ledger"
	"github.com/stateproxy/stateproxy/internal/step/lineage"
	"github.com/stateproxy/stateproxy/internal/step/patch"
	"github.com/stateproxy/stateproxy/internal/step/plan"
	"github.com/stateproxy/stateproxy/internal/step/provider"
	"github.com/stateproxy/stateproxy/internal/step/upstream"
	"github.com/stateproxy/stateproxy/internal/wire"
)

// step takes one request from an agent to its reply.
func (p *Proxy) step(ctx context.Context, arrived *arrival, out *downstream.Writer) {
	ctx, span := arrived.upstream.Tracer.Start(genai.JoinTrace(ctx, arrived.upstream.Header), "stateproxy request", trace.SpanKindServer)
	defer span.End()

	// Find the session, its Σ, and any fold that has landed.
	s, at := p.locate(ctx, arrived, out)
	if s.input.View != "" {
		s.view(ctx, span, at)
		return
	}

	if problem := nearsLimit(ctx, s); problem != nil {
		s.giveUp(ctx, span, plan.Attempt{At: at}, problem)
		return
	}

	// Decide what to send. Only this stage waits for a fold.
	attempt, err := s.planToFit(ctx, plan.Attempt{At: at})
	if err != nil {
		s.giveUp(ctx, span, attempt, err)
		return
	}

	// Call the model, and again for a recall or a refusal that can be cured.
	// Text streams to the agent, while tool calls and the reply's end are held.
	got, err := s.ask(ctx, attempt)
	defer got.span.End()
	if err != nil {
		s.giveUp(ctx, got.span, got.attempt, err)
		return
	}

	// Apply the reply's patch, and price the step.
	row := s.agentRow(got.attempt)
	got, row.Change = s.absorb(ctx, got)
	echoes := out.Seal(got.reply.Delivery)
	got, row = s.price(got, row)

	// Store the checkpoint, and only then release the action. An agent that has
	// hung up never acts on this reply, so its patch must not count.
	row.Failed = ctx.Err() != nil
	if !row.Failed {
		row = s.commit(ctx, got, echoes, row)
	}
	s.release(ctx, got, row)
	p.shadows.follow(s, row, got.reply, echoes)
}

// arrival is a model call as it came.
type arrival struct {
	caller   *caller
	upstream upstream.Client
	request  *wire.Request
	// side is zero on the protocol's own endpoint.
	side wire.Side
	// sent is the body as it came, which may be compressed. request points into plain.
	sent, plain *body.Body
	start       time.Time
}

// scene is what the stages of a step share. It does not change once locate has
// made it: all that does is passed from stage to stage, in a plan.Attempt.
type scene struct {
	*arrival
	proxy *Proxy
	out   *downstream.Writer

	input *plan.Input
	found *lineage.Found
	model *provider.Model
	book  ledger.Book
	// capture names the file that holds the request, if any.
	capture string
}

// answer is the call that ended the asking. Its span stays open until its row is booked.
type answer struct {
	attempt plan.Attempt
	reply   *patch.Reply
	span    trace.Span
}

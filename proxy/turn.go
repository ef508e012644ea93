package proxy

import (
	"cmp"
	"context"
	"encoding/binary"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"go.opentelemetry.io/otel/trace"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/step/lineage"
	"github.com/stateproxy/stateproxy/internal/step/meter"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/session"
)

// view is one request as the proxy understands it. A fold takes a copy, and
// so can outlive the turn.
type view struct {
	*caller
	proxy   *Proxy
	request wire.Request
	history lineage.Conversation
	// plain is the body that request points into.
	plain *body

	modelName, session, arm, traceID string
	model                            *model
	limits                           compactor.Limits
	// state is Σ, with JSON nil while it is the skill's initial state.
	state lineage.State
	plan  plan
	// spent sums the fold and repair calls made through this view.
	spent foldResult
	progress
}

// progress is what one request leaves for the next, in its checkpoint.
type progress struct {
	// Cut stays where it is, in auto, for as long as Σ is the version CutFor.
	Cut    int    `json:"cut,omitzero"`
	CutFor string `json:"cut_for,omitzero"`
	// Patches are those of the exchanges that may still be shown.
	Patches map[int]wire.Patches `json:"patches,omitempty"`

	Account compactor.Account   `json:"account,omitzero"`
	Meter   meter.Meter         `json:"meter,omitzero"`
	Guard   compactor.LoopGuard `json:"guard,omitzero"`
	Shadow  shadow              `json:"shadow,omitzero"`

	// FoldBegan, in Unix seconds, and FoldCost belong to the fold under way.
	FoldBegan int64   `json:"fold_began,omitzero"`
	FoldCost  float64 `json:"fold_cost,omitzero"`
	// After Failures folds in a row have failed, the next waits for exchange RetryAt.
	Failures int `json:"failures,omitzero"`
	RetryAt  int `json:"retry_at,omitzero"`

	// Frame digests all that was changed ahead of the kept exchanges. Signed
	// reasoning is valid from exchange FrameFrom on, except in those Unbound.
	// These count pinned exchanges too.
	Frame     string `json:"frame,omitzero"`
	FrameFrom int    `json:"frame_from,omitzero"`
	Unbound   []int  `json:"unbound,omitempty"`

	// Budgeted is the window that the budgets in the prompt were derived from.
	Budgeted compactor.Window `json:"budgeted,omitzero"`
	// The rest is what the upstream's refusals have taught. Window is that of the model WindowOf.
	Window   int    `json:"window,omitzero"`
	WindowOf string `json:"window_of,omitzero"`
	Binds    bool   `json:"binds,omitzero"`
	NoInline bool   `json:"no_inline,omitzero"`
	NoCut    bool   `json:"no_cut,omitzero"`
}

// turn is one request from an agent, on its way to a reply.
type turn struct {
	view
	client client
	// sent is the body as it came, which may be compressed.
	sent  *body
	start time.Time

	found lineage.Found
	// pending is the key of the fold that is under way, if any.
	pending session.Key
	// repeats is the earlier exchange that the newest one repeats, or 0.
	repeats int
	// change is what this turn did to Σ.
	change *baseline.Change
	window compactor.Window
	// windowCertain is set where the window is more than a guess from the model's name.
	windowCertain bool
	capture       string
	attempts
}

func (p *Proxy) newTurn(w http.ResponseWriter, c *caller, request *wire.Request, sent, plain *body, start time.Time) *turn {
	t := &turn{view: view{caller: c, proxy: p, request: *request, plain: plain}, sent: sent, start: start}
	t.request.Split(c.route.Pin)
	// Azure names the model by its deployment, in the path.
	_, deployment, _ := strings.Cut(c.path, "/deployments/")
	deployment, _, _ = strings.Cut(deployment, "/")
	t.modelName = modelLabel(cmp.Or(request.Model, deployment))
	t.model = c.route.model(t.modelName)
	t.client.w, t.client.began = w, start
	t.client.relay = request.Protocol.NewRelay(&t.client.out)
	return t
}

// modelLabel bounds a name that the caller chose, for logs and records.
func modelLabel(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), maxSessionName)], "")
}

func (t *turn) run(ctx context.Context) {
	defer t.client.close()
	ctx, span := t.proxy.startSpan(joinTrace(ctx, t.header), "stateproxy request", trace.SpanKindServer)
	defer span.End()
	if id := trace.SpanContextFromContext(ctx).TraceID(); id.IsValid() {
		t.traceID = id.String()
	}
	t.locate(ctx)
	t.client.label(t.session, "")
	t.capture = t.proxy.capture(t.session, t.plain.bytes)
	if err := t.prepare(ctx); err != nil {
		t.giveUp(ctx, span, err)
		return
	}
	t.answer(ctx)
}

func (t *turn) serverHoldsHistory() bool {
	return t.request.PreviousResponse != "" || t.request.ServerConversation != ""
}

// locate finds the conversation's session, Σ and progress.
func (t *turn) locate(ctx context.Context) {
	ctx, span := t.proxy.startSpan(ctx, "stateproxy lookup", trace.SpanKindInternal)
	defer span.End()
	named := cmp.Or(t.name, t.conversation)
	scope := session.Sum(t.tenant, t.route.name, t.skill.Name, t.skill.Version, t.name, strconv.Itoa(t.route.Pin))
	t.history = lineage.Conversation{
		Chain: t.request.Chain(scope), Pinned: t.request.Pinned(),
		Tenant: t.tenant, Header: t.conversation, Named: named != "",
	}
	if t.serverHoldsHistory() {
		t.found = t.findServerHistory(ctx)
	} else {
		t.found = t.proxy.tracker.Find(ctx, &t.history)
	}
	if t.session = cmp.Or(named, t.found.Session); t.session == "" {
		t.session = lineage.NewSessionID()
	}
	t.chooseArm()
	t.resume(ctx)
}

// resume takes over from the checkpoint that was found.
func (t *turn) resume(ctx context.Context) {
	// An import may come from another skill.
	if t.state = t.found.State; !t.found.Extends && t.state.JSON != nil && len(t.skill.Validate(t.state.JSON)) > 0 {
		t.state = lineage.State{}
	}
	if parent := t.found.Parent; parent != nil {
		if json.Unmarshal(parent.Progress, &t.progress) != nil {
			t.progress = progress{}
		}
		t.pending = parent.Fold
	}
	t.adoptFold(t.pendingResult(ctx))
	// Only a cut pays a debt back, and a Σ that the store has lost allows none.
	if t.pending == "" && t.state.Watermark == 0 {
		t.Account.Debt = 0
	}
	t.Cut = max(0, min(t.Cut, t.state.Watermark, t.request.Len()-1))
	if t.repeats = t.request.LastRepeat(); t.found.Extends && t.mode != ModeOff {
		// In the paper's form the prompt showed no action at all.
		unseen := t.repeats <= t.Cut || t.Cut > 0 && t.keep() == 0
		t.Guard.Observe(t.repeats > 0 && unseen)
	}
}

// chooseArm derives a new session's arm from its id, so that replicas agree on
// a named session without asking each other.
func (t *turn) chooseArm() {
	if t.route.AB == nil || t.forced || t.mode == ModeOff {
		return
	}
	if t.found.Session == t.session {
		t.arm = t.found.Arm
	}
	if t.arm == "" {
		draw := session.Sum("arm", t.session)
		if t.arm = baseline.ArmOff; int(binary.BigEndian.Uint32(draw[:])%100) < *t.route.AB {
			t.arm = baseline.ArmOn
		}
	}
	if t.arm == baseline.ArmOff {
		t.mode = ModeOff
	}
}

// findServerHistory follows a conversation that only the provider can read.
func (t *turn) findServerHistory(ctx context.Context) (found lineage.Found) {
	if id := t.request.ServerConversation; id != "" {
		found.Session = "s-" + strings.ToLower(session.Sum(t.tenant, id).String()[:16])
	} else if record := t.proxy.tracker.Get(ctx, t.responseKey(t.request.PreviousResponse))[0]; record != nil {
		found.Session, found.Arm = record.Session, record.Arm
	}
	return found
}

func (t *turn) responseKey(id string) session.Key { return t.history.Chain.Key("response", id) }

// stateJSON is Σ as the model sees it.
func (v *view) stateJSON() []byte {
	if v.state.JSON == nil {
		return v.skill.Initial
	}
	return v.state.JSON
}

func (v *view) keep() int {
	if keep := cmp.Or(v.route.Keep, v.skill.Keep); keep != nil {
		return *keep
	}
	return defaultKeep
}

// prices are the route's, or else those of the first of the models that has a dollar price.
func (v *view) prices(models ...string) (prices baseline.Prices) {
	if v.route.Prices != nil {
		return *v.route.Prices
	}
	for _, model := range models {
		if model != "" && prices.InputUSD == 0 {
			prices = baseline.PricesFor(model)
		}
	}
	return cmp.Or(prices, baseline.PricesFor(""))
}

func (v *view) newRow(kind baseline.Kind, start time.Time) baseline.Call {
	return baseline.Call{
		Session: v.session, Time: start, Kind: kind, Route: v.route.name, Model: v.modelName, Skill: v.skill.Name,
		Mode: string(v.mode), Arm: v.arm, TraceID: v.traceID, LatencyMS: millisecondsSince(start),
	}
}

package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/contract"
	"github.com/stateproxy/stateproxy/internal/step/meter"
	"github.com/stateproxy/stateproxy/internal/step/provider"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/tokenize"
)

var (
	errNoPatch      = errors.New("the model's answer held no patch")
	errInvalidPatch = errors.New("the model's patch was still invalid after its repairs")
)

const (
	// formMemory is how long a form that did not work is avoided.
	formMemory = time.Hour
	// unknownWindowPiece bounds a flat fold where the window is not known.
	unknownWindowPiece = 100_000
	taskTokens         = 2000
)

// answerSchema leaves the patch itself open: the skill's schema describes Σ,
// and would forbid the nulls that delete.
var answerSchema = []byte(`{"type":"object","properties":{"state_patch":{"type":"object","additionalProperties":true}},"required":["state_patch"],"additionalProperties":false}`)

// foldForm is a request for a patch and nothing else.
type foldForm struct {
	model string
	// A flat form is system and user alone. Without system, user closes the planned request.
	system, user string
	// action is the reply that a patch under repair came with.
	action string
}

func (f foldForm) flat() bool { return f.system != "" }

// repairing returns the form that asks for patch again.
func (f foldForm) repairing(patch string, violations []string) foldForm {
	f.user += contract.Repair(f.action, patch, violations)
	return f
}

func (v *view) foldPrompt(through int) contract.Fold {
	state := v.stateJSON()
	return contract.Fold{Instructions: v.skill.Instructions(state), State: state, MaxBytes: v.limits.StateBytes, Watermark: v.state.Watermark, Through: through}
}

// cachedForm extends the planned request, so that it reads that request's cache.
func (v *view) cachedForm() foldForm {
	closing := v.foldPrompt(v.request.Len()).Closing(v.plan.edit.Notes != "")
	return foldForm{model: v.modelName, user: closing}
}

func (v *view) flatForm(model string, quotes []contract.Quote, through int, action string) foldForm {
	task := v.request.Task()
	task = compactor.Shorten(task, tokenize.Count(task), min(taskTokens, v.flatRoom(model)/8), false)
	f := foldForm{model: model, action: action}
	f.system, f.user = v.foldPrompt(through).Flat(task, quotes)
	return f
}

// flatRoom is how large a flat fold's prompt may be.
func (v *view) flatRoom(model string) int {
	room := min(v.limits.Hard, 2*unknownWindowPiece)
	if v.limits.Hard >= compactor.Unlimited {
		room = unknownWindowPiece
	}
	if size := provider.ByModel(model); size > 0 && model != v.modelName {
		room = min(room, size*3/4)
	}
	return room
}

// pieceBudget leaves room for the instructions, the task, Σ and a repair.
func (v *view) pieceBudget(model string) int {
	room := v.flatRoom(model)
	return max(room/4, (room-min(taskTokens, room/8)-v.limits.StateBytes*2/3-600)*4/5)
}

// encode returns the form's request in parts, its size, and how much of it was sent before.
func (v *view) encode(f foldForm, schema bool) (body [][]byte, tokens, repeats int) {
	protocol := v.request.Protocol
	if f.flat() {
		var constraint []byte
		if schema {
			constraint = answerSchema
		}
		return [][]byte{protocol.Flat(f.model, f.system, f.user, constraint)}, tokenize.Count(f.system) + tokenize.Count(f.user), 0
	}
	edit := v.plan.edit
	edit.Fold, edit.Extra = true, [][]byte{protocol.Message(compactor.User, f.user)}
	return v.request.Splice(edit), v.sentTokens() + tokenize.Count(f.user), min(v.sentTokens(), int(float64(v.Meter.Sent)/v.Meter.Scale()))
}

// askForPatch makes a fold or repair call, and applies its answer. change is
// nil if no answer came.
func (v *view) askForPatch(ctx context.Context, f foldForm, kind baseline.Kind, through int) (patch string, change *baseline.Change, err error) {
	known := v.route.model(f.model)
	known.mu.Lock()
	// Gemini answers {} for an object whose properties are not declared.
	schema := f.flat() && time.Now().After(known.noSchemaUntil) && !strings.Contains(strings.ToLower(f.model), "gemini")
	known.mu.Unlock()

	patch, change, err = v.callForPatch(ctx, f, schema, kind, through)
	if refused, ok := errors.AsType[*refusal](err); !ok || !schema || !refused.malformed() || tooLong(err) {
		return patch, change, err
	}
	if patch, change, err = v.callForPatch(ctx, f, false, kind, through); change != nil {
		known.mu.Lock()
		known.noSchemaUntil = time.Now().Add(formMemory)
		known.mu.Unlock()
	}
	return patch, change, err
}

func tooLong(err error) bool {
	refused, ok := errors.AsType[*refusal](err)
	if ok {
		_, ok = provider.TooLong(refused.response.StatusCode, refused.body)
	}
	return ok
}

func (v *view) callForPatch(ctx context.Context, f foldForm, schema bool, kind baseline.Kind, through int) (patch string, change *baseline.Change, err error) {
	ctx, span := v.proxy.startSpan(ctx, "stateproxy "+string(kind), trace.SpanKindClient)
	defer span.End()
	start := time.Now()
	body, tokens, repeats := v.encode(f, schema)
	reply, err := v.ownCall(ctx, body, f.model, kind)

	row := v.newRow(kind, start)
	row.Model, row.Layout = f.model, baseline.Layout{Exchanges: v.request.Len(), Cut: v.plan.edit.Cut, Watermark: through}
	if row.Reason = "cached-form"; f.flat() {
		row.Reason = "flat-form"
	}
	prices := v.prices(reply.Model, f.model)
	if f.model != v.modelName && baseline.PricesFor(f.model).InputUSD > 0 {
		prices = baseline.PricesFor(f.model) // the route's prices are those of the agent's model
	}
	// A call that broke off or ran out of time is still billed for its prompt.
	if row.Status, row.Failed = statusOf(err), err != nil; row.Status == http.StatusOK || errors.Is(err, context.DeadlineExceeded) {
		v.Meter.Price(&row, meter.Call{Prices: prices, Reported: reply.Usage, Sent: tokens, Repeats: repeats, Output: func() int { return outputTokens(reply) }})
		v.spent.Cost += row.Cost.Units
	}
	if err == nil {
		v.spent.Output = max(v.spent.Output, int(float64(row.Usage.Output)/v.Meter.Scale()))
		patch, row.Change, err = v.readPatch(ctx, reply, f, kind, through, v.Meter.Tracks && meter.Truncated(tokens, reply.Usage))
	}
	describe(span, &row)
	v.proxy.books.add(row)
	return patch, row.Change, err
}

func (v *view) readPatch(ctx context.Context, reply wire.Reply, f foldForm, kind baseline.Kind, through int, truncated bool) (string, *baseline.Change, error) {
	carrier := carrierFold
	if kind == baseline.KindRepair {
		carrier = carrierRepair
	}
	patch, found := contract.ReadAnswer(reply.Written, f.flat())
	// A model that was shown only part of the prompt cannot have absorbed it
	// all. Only a provider whose counts have made sense before is believed.
	if !found || truncated {
		return "", &baseline.Change{Outcome: baseline.PatchMissing, Carrier: carrier, From: v.state.Version}, errNoPatch
	}
	return patch, v.apply(ctx, []string{patch}, through, carrier), nil
}

// ownCall sends a request of the proxy's own, and reads the whole reply.
func (v *view) ownCall(ctx context.Context, body [][]byte, model string, kind baseline.Kind) (wire.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, v.route.FoldTimeout)
	defer cancel()
	purpose := callFold
	if kind == baseline.KindRepair {
		purpose = callRepair
	}
	request := v.proxy.newRequest(ctx, v.caller, http.MethodPost, deploymentPath(v.path, model, model != v.modelName), purpose)
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Content-Type", "application/json")
	dropBodyHeaders(request)
	v.plain.attach(request, body...)
	response, err := v.proxy.roundTrip(request) //nolint:bodyclose // pump closes it
	if err != nil {
		return wire.Reply{}, err
	}
	var out bytes.Buffer
	relay := v.request.Protocol.NewRelay(&out)
	relay.Begin(wire.RelayOptions{})
	if err := pump(response, relay, func(step func()) error { step(); out.Reset(); return nil }); err != nil {
		if statusOf(err) == 0 {
			err = fmt.Errorf("%w: %w", errEndedEarly, err)
		}
		return wire.Reply{}, err
	}
	return relay.Reply(), nil
}

// deploymentPath names another model the way Azure does, if the path is Azure's.
func deploymentPath(path, model string, other bool) string {
	before, after, found := strings.Cut(path, "/deployments/")
	if _, rest, _ := strings.Cut(after, "/"); found && other {
		return before + "/deployments/" + model + "/" + rest
	}
	return path
}

// statusOf is the HTTP status behind a call's outcome, or 0 if none arrived.
func statusOf(err error) int {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.response.StatusCode
	}
	if err == nil || errors.Is(err, errReportedFault) || errors.Is(err, errEndedEarly) {
		return http.StatusOK
	}
	return 0
}

func outputTokens(reply wire.Reply) int {
	return compactor.Content{Text: cmp.Or(reply.Written, reply.Text), Calls: reply.Calls}.Tokens()
}

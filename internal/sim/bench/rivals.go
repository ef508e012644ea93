package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/contract"
)

// policy is a rival to the proxy: it picks what to send of an agent's history.
type policy func(context.Context, history) ([]json.RawMessage, error)

// notes is what a policy remembers between steps.
type notes struct {
	// Text is a summary or a whole state, which covers the first Covers exchanges.
	Text   string `json:"text,omitzero"`
	Covers int    `json:"covers,omitzero"`
}

const (
	summaryKeeps = 3
	maskKeeps    = 10
	carrierEcho  = "echo"

	summaryRules = "You keep the running summary of an agent's work. Rewrite it to take in the new exchange. " +
		"Keep all that later steps may need, with exact names, ids and values. Reply with only the summary. The agent's rules:\n"
	echoRules = "# Your state\nOnly your latest replies stay in view.\n%s\nAt the start the state is %s. Send no patch. " +
		"End every reply with your whole state as JSON, brought up to date, in the form <whole_state>{...}</whole_state>."
)

// slidingWindow sends the latest exchanges that fit the budget, and at least one.
func slidingWindow(p *player) policy {
	return func(_ context.Context, h history) ([]json.RawMessage, error) {
		cut := len(h.exchanges)
		if cut == 0 {
			return h.prompt("", 0), nil
		}
		// The first prompt was the opening alone.
		room := p.budget - int(p.Curve[0].Prompt)
		for ; cut > 0; cut-- {
			if room -= h.exchanges[cut-1].tokens(); room < 0 && cut < len(h.exchanges) {
				break
			}
		}
		return h.prompt("", cut), nil
	}
}

// masking keeps every action, and only the latest results.
func masking(*player) policy {
	return func(_ context.Context, h history) ([]json.RawMessage, error) {
		for _, e := range h.exchanges[:max(0, len(h.exchanges)-maskKeeps)] {
			for i := 1; i < len(e); i++ {
				e[i] = withText(e[i], "[result omitted]")
			}
		}
		return h.prompt("", 0), nil
	}
}

// runningSummary has the model rewrite a summary for each exchange that leaves.
func runningSummary(p *player) policy {
	return func(ctx context.Context, h history) ([]json.RawMessage, error) {
		for p.notes.Covers < len(h.exchanges)-summaryKeeps {
			e := h.exchanges[p.notes.Covers]
			summary, err := p.agent.Ask(ctx, summaryRules+p.world.Brief().System,
				fmt.Sprintf("<summary>%s</summary>\n<action>%s</action>\n<result>%s</result>", p.notes.Text, e.action(), e.result()))
			if err != nil {
				return nil, err
			}
			p.notes = notes{strings.TrimSpace(summary), p.notes.Covers + 1}
		}
		if p.notes.Covers == 0 {
			return h.prompt("", 0), nil
		}
		return h.prompt("What happened before the messages that follow:\n<summary>"+p.notes.Text+"</summary>", p.notes.Covers), nil
	}
}

var wholeState = regexp.MustCompile(`(?s)<whole_state>(.*?)</whole_state>`)

// wholeStateEcho sends the exchanges from the last reply that held a valid
// state. Like the proxy, it cuts nothing while states are missing or invalid.
func wholeStateEcho(p *player) policy {
	rules := fmt.Sprintf(echoRules, p.skill.Instructions(p.skill.Initial), p.skill.Initial)
	return func(_ context.Context, h history) ([]json.RawMessage, error) {
		if p.notes.Text != "" {
			// The state may have been corrupted since the model wrote it.
			reply := &h.exchanges[p.notes.Covers][0]
			*reply = withText(*reply, wholeState.ReplaceAllLiteralString(textOf(*reply), "<whole_state>"+p.notes.Text+"</whole_state>"))
		}
		return h.prompt(rules, p.notes.Covers), nil
	}
}

// takeEcho reads the state in the latest reply.
func (p *player) takeEcho() {
	exchanges := divide(p.Run.Messages).exchanges
	last := len(exchanges) - 1
	change := baseline.Change{Carrier: carrierEcho, Outcome: baseline.PatchRejected}
	switch match := wholeState.FindStringSubmatch(textOf(exchanges[last][0])); {
	case match == nil:
		change.Outcome = baseline.PatchMissing
	case !json.Valid([]byte(match[1])):
		change.Fault = contract.FaultSyntax
	case len(p.skill.Validate([]byte(match[1]))) > 0:
		change.Fault = contract.FaultSchema
	default:
		change.Outcome, p.notes = baseline.PatchApplied, notes{match[1], last}
	}
	p.Tally.countPatch(change)
}

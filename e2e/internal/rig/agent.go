//go:build linux

package rig

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/stateproxy/stateproxy/internal/testkit/testagent"
)

// Agent reads page after page with a tool, and resends its whole history. All
// agents have the same task and name no session, so that only their histories
// tell them apart.
type Agent struct {
	testagent.Agent
	// Note follows the fact on its line, and so enters Σ. Filler does not.
	Note, Filler string

	// Steps counts replies, and Action and Session are the last one's headers.
	Steps           int
	Action, Session string

	name string
}

// ErrWrongReply marks a reply that looked whole and was not what the model said.
var ErrWrongReply = errors.New("wrong reply")

// StatusError is a reply other than 200.
type StatusError struct{ Answer }

func (e StatusError) Error() string { return e.Status + ": " + e.Text }

// NewAgent asks for the given mode, or for the server's if that is empty.
func NewAgent(mode string) *Agent {
	return &Agent{name: rand.Text()[:10], Filler: Prose(300), Agent: testagent.Agent{
		Protocol: testagent.Chat, Model: "scripted",
		Header:  http.Header{"Authorization": {"Bearer shared-test-key"}, "X-Stateproxy-Mode": {mode}, "Content-Type": {"application/json"}},
		History: []string{`{"role":"user","content":"Read every page."}`},
	}}
}

// Prose is text of about that many tokens.
func Prose(tokens int) string { return strings.Repeat("the quick brown fox. ", tokens/5) }

// Compacted reports whether the last request was.
func (a *Agent) Compacted() bool { return a.Action == "compacted" }

// Walk takes steps that must succeed, on each base URL in turn.
func (a *Agent) Walk(t testing.TB, steps int, bases ...string) {
	t.Helper()
	for range steps {
		if err := a.Step(t.Context(), bases[a.Steps%len(bases)]); err != nil {
			t.Fatalf("step %d: %v", a.Steps+1, err)
		}
	}
}

// Step makes one request to base, which lacks /v1. After an error it can be tried again.
func (a *Agent) Step(ctx context.Context, base string) error {
	a.Tools = []string{a.Protocol.Function(`"name":"read","parameters":{"type":"object","properties":{"page":{"type":"integer"}}}`)}
	a.Fields = a.Protocol.UsualFields(a.Stream)
	a.Header.Set(headerAgent, a.name)
	a.Header.Set(headerSteps, strconv.Itoa(a.Steps))
	response, err := a.Post(ctx, base+a.Protocol.Path(), a.Body())
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return StatusError{Answer{response, string(text)}}
	}
	items, err := a.Read(string(text))
	if err != nil && !errors.Is(err, testagent.ErrUnfinished) {
		return err
	}
	if err != nil || len(items) != 1 || !a.readsNextPage(items[0]) || bytes.Contains(text, []byte("FACT-")) {
		return fmt.Errorf("%w at step %d: %s", ErrWrongReply, a.Steps+1, text)
	}
	a.Action, a.Session = response.Header.Get("X-Stateproxy-Action"), response.Header.Get("X-Stateproxy-Session")
	a.Steps++
	a.History = append(a.History, items[0].Raw)
	a.History = append(a.History, a.Answer(items, func() string { return Fact(a.name, a.Steps) + a.Note + "\n" + a.Filler })...)
	return nil
}

func (a *Agent) readsNextPage(item gjson.Result) bool {
	calls := a.Protocol.Calls(item)
	return len(calls) == 1 && calls[0].ID != "" && calls[0].Arguments == pageArguments(a.Steps+1)
}

package admin

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/compactor"
	"github.com/stateproxy/stateproxy/internal/storage/capture"
	"github.com/stateproxy/stateproxy/internal/wire"
	"github.com/stateproxy/stateproxy/internal/wire/protocols"
)

// maxExchangeText keeps the answer to a size that a page can show.
const maxExchangeText = 8000

var errNotCaptured = errors.New("the request's text is not available")

// capturedRequest gives the exchanges of one step as text. The file is named by
// the ledger and never by the caller.
func (a api) capturedRequest(r *http.Request) (any, error) {
	calls, err := a.Ledger.Calls(r.Context(), sessionID(r))
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(calls, func(c baseline.Call) bool { return c.ID == r.URL.Query().Get("call") })
	if i < 0 || calls[i].Capture == "" || a.captureDir == "" {
		return nil, fmt.Errorf("%w: only a step made under --capture has one", errNotCaptured)
	}
	request, err := readCapture(a.captureDir, calls[i].Capture)
	if err != nil {
		return nil, fmt.Errorf("%w: its file is gone or damaged, or another replica holds it", errNotCaptured)
	}
	// The row does not count pinned exchanges, which come first.
	request.Split(0)
	request.Split(max(request.Len()-calls[i].Layout.Exchanges, 0))
	exchanges := make([]string, request.Len())
	for n := range exchanges {
		exchanges[n] = exchangeText(request.Step(n + 1))
	}
	return map[string]any{"exchanges": exchanges}, nil
}

// readCapture stays within dir, since an imported session brings its own file names.
func readCapture(dir, name string) (*wire.Request, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	body, err := capture.Read(root.FS(), name)
	if err != nil {
		return nil, err
	}
	protocol := protocols.ForRecording(bytes.TrimSpace(body))
	if protocol == nil {
		return nil, errNotCaptured
	}
	return wire.Parse(protocol, body, nil, "")
}

func exchangeText(step compactor.Step) string {
	lines := []string{step.Text}
	for i, call := range step.Calls {
		lines = append(lines, call.Name+" "+call.Arguments, "→ "+cmp.Or(step.Results[i], "(no text)"))
	}
	if step.Observation != "" {
		lines = append(lines, "→ "+step.Observation)
	}
	text := strings.TrimSpace(strings.Join(lines, "\n"))
	if len(text) > maxExchangeText {
		text = fmt.Sprintf("%s… (%d more bytes)", text[:maxExchangeText], len(text)-maxExchangeText)
	}
	return strings.ToValidUTF8(text, "")
}

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

func TestEvalComparesShrunkPromptsThatHaveNoCut(t *testing.T) {
	messages := []string{`{"role":"user","content":"Open the vault."}`}
	for n := range 5 {
		result := fmt.Sprintf(`{"code": "VX-100", "dials": [%s%d]}`, strings.Repeat("1, ", 40), n)
		messages = append(messages,
			fmt.Sprintf(`{"role":"assistant","tool_calls":[{"id":"c%d","type":"function","function":{"name":"look","arguments":"{}"}}]}`, n),
			fmt.Sprintf(`{"role":"tool","tool_call_id":"c%d","content":%q}`, n, result))
	}
	run := filepath.Join(t.TempDir(), "run.json")
	assert.NilError(t, os.WriteFile(run, []byte("["+strings.Join(messages, ",")+"]"), 0o600))
	rig := newEvalRig(t, run, new(vaultModel))
	assert.Equal(t, rig.report("--shrink off", nil).Agreement.Points, 0)
	shrunk := rig.report("--shrink on", nil)
	assert.Check(t, shrunk.Agreement.Points >= 4 && shrunk.Agreement.Compacted == 1 && shrunk.Folds.Calls == 0 && shrunk.Saving > 0, shrunk)
}

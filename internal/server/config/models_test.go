package config

import (
	"testing"

	"gotest.tools/v3/assert"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/proxy"
)

func TestARoutesModelsAreLaidOverTheTopLevels(t *testing.T) {
	s, err := load(t, `
routes:
  small:
    models:
      House-1-5: {context-window: 8000}
models:
  house-1.5:
    context-window: 32000
    prices: {input: 2, output: 4}
  "qwen3:8b": {context-window: 4096}
`)
	assert.NilError(t, err)
	prices := &baseline.Prices{Read: 0.1, Write: 1.25, Output: 4, InputUSD: 2}
	assert.DeepEqual(t, s.Models, map[string]proxy.Model{"house-1.5": {ContextWindow: 32000, Prices: prices}, "qwen3:8b": {ContextWindow: 4096}})
	assert.DeepEqual(t, s.Routes["small"].Models, map[string]proxy.Model{
		"House-1-5": {ContextWindow: 8000, Prices: prices}, "qwen3:8b": {ContextWindow: 4096},
	})
}

func TestABadModelIsReportedWithItsLine(t *testing.T) {
	for file, want := range map[string]string{
		"models: [a]":                               ":1: expected keys and values",
		"models:\n  a: 8000":                        `:2: model "a" needs keys and values`,
		"models:\n  a:\n    window: 1":              `:3: unknown key "window"; a model's keys are`,
		"models:\n  a: {context-window: 32k}":       ":2: context-window: give a whole number",
		"models:\n  a: {long-prices: {input: low}}": ":2: long-prices: price",
	} {
		_, err := load(t, file)
		assert.ErrorContains(t, err, want)
	}
}

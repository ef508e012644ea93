package logs

import (
	"slices"

	"github.com/stateproxy/stateproxy/internal/json/rawjson"
	"github.com/stateproxy/stateproxy/internal/wire"
)

// langSmithRuns opens a page of the API, and the runs inside a run.
func langSmithRuns(value []byte) [][]byte {
	runs := [][]byte{value}
	for child := range rawjson.Elements(anyOf(value, "runs", "child_runs")) {
		runs = append(runs, langSmithRuns(child)...)
	}
	return runs
}

func isLangSmith(value []byte) bool {
	return slices.ContainsFunc(langSmithRuns(value), func(run []byte) bool {
		return rawjson.Get(run, "run_type") != nil && rawjson.Get(run, "messages") == nil
	})
}

func readLangSmith(log *Log, records []Record) error {
	var generations []generation
	for _, record := range records {
		for _, run := range langSmithRuns(record.Value) {
			if rawjson.Text(run, "run_type") != "llm" {
				continue
			}
			extra := decoded(rawjson.Get(run, "extra"))
			settings := rawjson.Get(extra, "invocation_params")
			generations = append(generations, generation{
				line:   record.Line,
				call:   Call{Usage: langSmithUsage(run), Time: timeOf(rawjson.Get(run, "start_time"))},
				input:  rawjson.Get(run, "inputs"),
				output: rawjson.Get(run, "outputs"),
				model:  firstOf(anyOf(settings, "model", "model_name"), rawjson.Get(extra, "metadata", "ls_model_name")),
				tools:  rawjson.Get(settings, "tools"),
			})
		}
	}
	return log.addGenerations(generations)
}

// langSmithUsage prefers the server's counts to the client's. Both include cached tokens in the prompt.
func langSmithUsage(run []byte) wire.Usage {
	counts := run
	if number(run, "prompt_tokens") == 0 {
		counts = rawjson.Get(decoded(rawjson.Get(run, "outputs")), "usage_metadata")
	}
	details := decoded(anyOf(counts, "prompt_token_details", "input_token_details"))
	return wire.Usage{
		Prompt:  number(anyOf(counts, "prompt_tokens", "input_tokens")),
		Cached:  number(details, "cache_read"),
		Written: number(details, "cache_creation"),
		Output:  number(anyOf(counts, "completion_tokens", "output_tokens")),
	}
}

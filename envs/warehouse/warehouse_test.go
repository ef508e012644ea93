package warehouse

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stateproxy/stateproxy/envs"
)

func action(tool string, pairs ...string) envs.Action {
	a := envs.Action{Tool: tool, Arguments: map[string]string{}}
	for i := 0; i < len(pairs); i += 2 {
		a.Arguments[pairs[i]] = pairs[i+1]
	}
	return a
}

// rightAction reads the ground truth.
func rightAction(w *warehouse) envs.Action {
	var at, free string
	for i := shelfCount; i > 0; i-- {
		switch shelf := fmt.Sprintf("shelf_%d", i); w.shelves[shelf] {
		case "":
			free = shelf
		case w.wantItem:
			at = shelf
		}
	}
	if w.wantTool == "store" {
		return action("store", "item", w.wantItem, "shelf", free)
	}
	return action(w.wantTool, "item", w.wantItem, "shelf", at, "from", at, "to", free)
}

func play(options envs.Options, noise int) (transcript string, score envs.Score) {
	inner := New(options)
	w := envs.WithNoise(inner, noise, options.Seed)
	for !w.Done() {
		transcript += w.Act(rightAction(inner.(*warehouse))) + "\n"
	}
	return transcript, w.Score()
}

func TestRunsAreSeeded(t *testing.T) {
	options := envs.Options{Seed: 1, Steps: 100, DriftEvery: 10}
	first, score := play(options, 0)
	if score != (envs.Score{Correct: 100, Possible: 100}) || !strings.Contains(first, "Alert:") {
		t.Errorf("score %+v in\n%s", score, first)
	}
	if again, _ := play(options, 0); again != first {
		t.Error("one seed gave two runs")
	}
	noisy, _ := play(options, 5)
	var signal string
	for line := range strings.Lines(noisy) {
		if !strings.HasPrefix(line, "[telemetry]") {
			signal += line
		}
	}
	if signal != first || strings.Count(noisy, "[telemetry]") != 500 {
		t.Error("noise must add 5 lines a step and change nothing else")
	}
	options.Seed++
	if other, _ := play(options, 0); other == first {
		t.Error("two seeds gave one run")
	}
}

func TestWrongActionsScoreNothing(t *testing.T) {
	for want, a := range map[string]envs.Action{
		"Error: the reply held no action":     {},
		"Error: that item is not at the dock": action("store", "item", "item_2", "shelf", "shelf_3"),
		"Error: shelf_1 holds item_1":         action("store", "item", "item_9", "shelf", "shelf_1"),
		"Error: no such shelf":                action("store", "item", "item_9", "shelf", "shelf_501"),
		"Error: shelf_3 is empty":             action("ship", "item", "item_1", "shelf", "shelf_3"),
		"Error: no item was named":            action("ship", "shelf", "shelf_3"),
		"Error: shelf_2 holds item_2":         action("move", "item", "item_1", "from", "shelf_1", "to", "shelf_2"),
		"OK: waited":                          action("wait"),
	} {
		w := New(envs.Options{Steps: 5}).(*warehouse)
		held := map[string]string{"shelf_1": "item_1", "shelf_2": "item_2"}
		w.shelves, w.wantTool, w.wantItem = maps.Clone(held), "store", "item_9"
		if got := w.Act(a); !strings.HasPrefix(got, want) || w.Score() != (envs.Score{Possible: 1, Mistakes: 1}) || !maps.Equal(w.shelves, held) {
			t.Errorf("%v: %q with score %v and shelves %v; want %q", a, got, w.Score(), w.shelves, want)
		}
	}
}

func TestShippingAnotherItemIsValidButWrong(t *testing.T) {
	w := New(envs.Options{Steps: 5}).(*warehouse)
	w.shelves, w.wantTool, w.wantItem = map[string]string{"shelf_1": "item_1", "shelf_2": "item_2"}, "ship", "item_1"
	if got := w.Act(action("ship", "item", "item_2", "shelf", "shelf_2")); !strings.HasPrefix(got, "OK") || w.Score().Correct != 0 {
		t.Errorf("%q with score %v", got, w.Score())
	}
}

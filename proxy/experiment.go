package proxy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/session"
	"github.com/stateproxy/stateproxy/skills"
)

const defaultExperiment = "default"

// setUpExperiments gives each route with a split its Setup. Routes that share
// an experiment's name share its id, which changes with the settings of any.
func setUpExperiments(routes map[string]*route, library *skills.Library, log *slog.Logger) error {
	members := map[string][]*route{}
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		r := routes[name]
		if r.AB == nil {
			continue
		}
		skill, err := library.Get(r.Skill)
		if err != nil {
			return err
		}
		r.setup = baseline.Setup{Name: cmp.Or(r.Experiment, defaultExperiment), Settings: r.treatment(skill), Split: *r.AB}
		members[r.setup.Name] = append(members[r.setup.Name], r)
		if skill.Guarded() && *r.AB < 100 {
			log.Warn("GUARDS ARE OFF in arm off of --ab: actions that the skill's guards would refuse will be executed", "route", name, "skill", skill.Name)
		}
	}
	for name, sharing := range members {
		var parts []string
		for _, r := range sharing {
			parts = append(parts, r.name, r.setup.Settings)
		}
		digest := session.Sum(parts...)
		for _, r := range sharing {
			r.setup.ID = fmt.Sprintf("%s@%x", name, digest[:4])
		}
	}
	return nil
}

// treatment lists the settings that decide what arm on is sent. Defaults are
// filled in, so that writing one out starts no new experiment.
func (r *route) treatment(skill *skills.Skill) string {
	version := session.Sum(skill.Version)
	settings := []string{
		fmt.Sprint("mode=", cmp.Or(r.Mode, Mode(skill.Mode), ModeAuto)),
		fmt.Sprintf("skill=%s@%x", skill.Name, version[:4]),
		fmt.Sprint("keep=", *cmp.Or(r.Keep, skill.Keep, new(defaultKeep))),
		fmt.Sprint("fold-after=", r.FoldAfter),
	}
	addUnless := func(name string, value, usual any) {
		if value != usual {
			settings = append(settings, fmt.Sprintf("%s=%v", name, value))
		}
	}
	addUnless("fold-model", r.FoldModel, "")
	addUnless("fold-timeout", r.FoldTimeout, defaultFoldTimeout)
	addUnless("pin", r.Pin, 0)
	addUnless("pin-tools", strings.Join(slices.Sorted(slices.Values(r.PinTools)), ","), "")
	addUnless("context-window", r.ContextWindow, 0)
	addUnless("recall", !r.NoRecall, true)
	addUnless("recall-tokens", r.RecallTokens, defaultRecallTokens)
	addUnless("max-observation", r.MaxObservation, 0)
	addUnless("shrink", r.Shrink, false)
	// Prices and windows decide when a fold is made.
	addUnless("prices", digestIf(r.Prices != nil, r.Prices), "")
	addUnless("models", digestIf(len(r.Models) > 0, r.Models), "")
	return strings.Join(settings, " ")
}

func digestIf(given bool, setting any) string {
	if !given {
		return ""
	}
	// Unlike fmt, this follows pointers. It fails only for a NaN, which is no price.
	encoded, _ := json.Marshal(setting)
	digest := session.Sum(string(encoded))
	return fmt.Sprintf("%x", digest[:4])
}

// enrol marks the step's rows with their experiment, and warns where guards are off.
func (s *scene) enrol() {
	row, in := &s.book.Common, s.input
	if row.Arm != "" {
		row.Setup, row.Paused = s.caller.route.setup, in.Paused
		row.Setup.Guards = in.Skill.Guarded()
	}
	if in.Skill.Guarded() && (in.Paused || row.Arm == baseline.ArmOff) {
		s.warn(fmt.Sprint("unguarded ", in.Skill.Name, in.Paused), "GUARDS ARE OFF during a pause and in arm off: actions that they would refuse are executed",
			"route", row.Route, "skill", in.Skill.Name, "paused", in.Paused)
	}
}

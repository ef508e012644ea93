package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stateproxy/stateproxy/baseline"
	"github.com/stateproxy/stateproxy/internal/cli/display"
	"github.com/stateproxy/stateproxy/internal/cli/replay"
	"github.com/stateproxy/stateproxy/internal/cli/skilltool"
	"github.com/stateproxy/stateproxy/internal/server/config"
)

func replayCommand() *cobra.Command {
	var options replay.Options
	var asJSON bool
	settings := config.New()
	cmd := &cobra.Command{
		Use:   "replay FILE|DIR...",
		Short: "Show what recorded conversations would have cost in each mode",
		Long: `Runs recorded conversations through the proxy against a simulated prompt cache, and prints tokens, cost,
folds and the break-even step. It calls no model, so it shows cost, not accuracy.

It reads Claude Code's session files, Codex rollouts, opencode exports, and exports of Langfuse, LangSmith
and OpenTelemetry spans. It also reads what 'serve --capture DIR' wrote, a Chat Completions, Responses or
Messages request body, an array of messages, or JSON Lines of either.`,
		Example: "  stateproxy replay captured/\n  stateproxy replay ~/.claude/projects/my-project\n  stateproxy replay --prices read=0.5,write=1,output=4 run.json",
		RunE: func(cmd *cobra.Command, paths []string) error {
			switch {
			case len(paths) == 0:
				return errors.New("name a file or folder to replay; 'stateproxy serve --capture DIR' records one")
			case options.Keep < 0:
				return errors.New("--keep must be 0 or more")
			case options.FoldAfter < 1:
				return errors.New("--fold-after must be 1 or more")
			}
			if err := chooseSkill(cmd, settings, &options); err != nil {
				return err
			}
			recordings, err := replay.Load(paths...)
			if err != nil {
				return err
			}
			report, err := replay.Replay(cmd.Context(), recordings, options)
			if err != nil {
				return err
			}
			trial, err := trySkill(cmd, settings, options, recordings)
			if err != nil {
				return err
			}
			if asJSON {
				return display.JSON(cmd.OutOrStdout(), struct {
					*replay.Report
					Skill *skilltool.Trial `json:"skill,omitzero"`
				}{report, trial})
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s%s", trial, report)
			return err
		},
	}
	flags := cmd.Flags()
	flags.Func("prices", "`prices` relative to input, as in read=0.1,write=1.25,output=5; add input=USD per million (default: by each run's model)", func(text string) error {
		prices, err := baseline.ParsePrices(text)
		options.Prices = &prices
		return err
	})
	flags.IntVar(&options.Keep, "keep", 3, "latest exchanges that are always sent; a skill may have its own default")
	flags.IntVar(&options.FoldAfter, "fold-after", 16000, "fewest droppable `tokens` worth a fold")
	flags.StringVar(&settings.Skill, "skill", "", "a skill's `name` or folder; join layers with + (default general)")
	flags.StringSliceVar(&settings.SkillsDirs, "skills-dir", skillsDirsFromEnvironment(), "`folders` of skills to load")
	flags.Var(config.OnOff(&options.Shrink), "shrink", "make tool results smaller as they enter the prompt, in step and auto")
	flags.BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

// chooseSkill finds the skill as serve would.
func chooseSkill(cmd *cobra.Command, settings *config.Settings, options *replay.Options) error {
	resolved, err := settings.Proxy()
	if err != nil {
		return err
	}
	options.Skill, options.Skills = resolved.Skill, resolved.Skills
	skill, err := options.Skills.Get(options.Skill)
	if err == nil && skill.Keep != nil && !cmd.Flags().Changed("keep") {
		options.Keep = *skill.Keep
	}
	return err
}

// trySkill returns nil if no skill was named.
func trySkill(cmd *cobra.Command, settings *config.Settings, options replay.Options, recordings *replay.Recordings) (*skilltool.Trial, error) {
	if options.Skill == "" {
		return nil, nil
	}
	catalog, err := skilltool.Open(settings.SkillFolders()...)
	if err != nil {
		return nil, err
	}
	return catalog.Try(cmd.Context(), options.Skill, recordings.Transcripts())
}

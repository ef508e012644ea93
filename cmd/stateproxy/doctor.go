package main

import (
	"cmp"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/stateproxy/stateproxy/internal/cli/display"
	"github.com/stateproxy/stateproxy/internal/cli/doctor"
	"github.com/stateproxy/stateproxy/internal/cli/launch"
	"github.com/stateproxy/stateproxy/internal/server/config"
	"github.com/stateproxy/stateproxy/internal/step/provider"
	"github.com/stateproxy/stateproxy/internal/wire/protocols"
	"github.com/stateproxy/stateproxy/proxy"
)

func doctorCommand() *cobra.Command {
	settings := config.New()
	flags := settings.Flags()
	var options doctor.Options
	var api string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor --upstream URL --model NAME",
		Short: "Try an endpoint with a few small calls, and recommend a mode",
		Long: "Check that an endpoint answers, streams, calls tools, reports cached tokens and writes a valid patch.\n" +
			"The key is OPENAI_API_KEY, or ANTHROPIC_API_KEY for Anthropic's API, unless a flag gives one.\n" +
			"The exit code is 1 if no mode that compacts would work.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Protocol = protocols.Named(api)
			if options.Protocol == nil {
				return errors.New("--api: use " + protocols.Names())
			}
			if options.Model == "" {
				return errors.New("name the model to try with --model")
			}
			if err := settings.Load(flags); err != nil {
				return err
			}
			vendor := provider.VendorOfProtocol(api)
			settings.Upstream = cmp.Or(settings.Upstream, launch.InheritedUpstream(vendor))
			if settings.UpstreamKeyFile == "" {
				settings.UpstreamKey = cmp.Or(settings.UpstreamKey, launch.InheritedKey(vendor, settings.Upstream))
			}
			report, err := doctor.Examine(cmd.Context(), settings, options)
			switch {
			case err != nil:
			case asJSON:
				err = display.JSON(cmd.OutOrStdout(), report)
			default:
				err = report.Write(cmd.OutOrStdout())
			}
			if err == nil && (report.Mode == "" || report.Mode == proxy.ModeOff) {
				return exitCode(1)
			}
			return err
		},
	}
	own := cmd.Flags()
	own.StringVar(&options.Model, "model", "", "the model's `name`")
	own.StringVar(&api, "api", "chat", "the API that your agent speaks: chat or responses")
	own.DurationVar(&options.Timeout, "timeout", 2*time.Minute, "time limit of each request")
	own.BoolVar(&asJSON, "json", false, "print JSON")
	for _, name := range []string{"upstream", "upstream-key", "upstream-key-file", "upstream-ca", "fold-model", "config"} {
		own.AddFlag(flags.Lookup(name))
	}
	return cmd
}

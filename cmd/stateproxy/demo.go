package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/stateproxy/stateproxy/internal/demo"
)

func demoCommand() *cobra.Command {
	var options demo.Options
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a simulated warehouse through the proxy, with and without state",
		Long: "Runs one append-only agent through the proxy twice, in modes off and step, and compares score and tokens.\n" +
			"It needs no key and no network: the model is scripted unless you name a real one, whose key is read from OPENAI_API_KEY.",
		Example: "  stateproxy demo\n  stateproxy demo --upstream http://127.0.0.1:8080/v1 --model qwen3 --steps 30",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			stderr, isFile := cmd.ErrOrStderr().(*os.File)
			options.Progress = demo.Progress(cmd.ErrOrStderr(), options.Steps, isFile && term.IsTerminal(int(stderr.Fd())))
			options.Key = os.Getenv("OPENAI_API_KEY")
			result, err := demo.Run(cmd.Context(), options)
			if err != nil {
				return err
			}
			if asJSON {
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(result)
			} else {
				_, err = fmt.Fprint(cmd.OutOrStdout(), "\n", result)
			}
			if err == nil && result.Stopped() {
				return errors.New("a run stopped early; if it outgrew the model's window, lower --steps")
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&options.Steps, "steps", 200, "events to handle")
	flags.Uint64Var(&options.Seed, "seed", 1, "seed of the events")
	flags.StringVar(&options.Upstream, "upstream", "", "base `URL` of a real endpoint, usually ending in /v1")
	flags.StringVar(&options.Model, "model", "", "`name` of a model at --upstream")
	flags.BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

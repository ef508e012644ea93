package main

import (
	"strings"
	"testing"
)

func TestReplayCommand(t *testing.T) {
	const sample = "../../internal/cli/replay/testdata/backups.json"
	for args, want := range map[string]string{
		sample:                       "it shows cost, not accuracy",
		sample + " --prices read=1":  "40 calls at read=1,write=1,output=5",
		sample + " --json --keep 5":  `"keep": 5`,
		sample + " --fold-after 500": "--fold-after 500",
		sample + " --fold-after 0":   "--fold-after must be 1 or more",
		sample + " --keep -1":        "--keep must be 0 or more",
		sample + " --prices cheap":   `"cheap" is not a price`,
		"":                           "name a file or folder",
		"missing.json":               "missing.json",
	} {
		var out strings.Builder
		root := rootCommand()
		root.SetOut(&out)
		root.SetArgs(append([]string{"replay"}, strings.Fields(args)...))
		if err := root.Execute(); err != nil {
			out.WriteString(err.Error())
		}
		if !strings.Contains(out.String(), want) {
			t.Errorf("replay %s:\n%s\nwant %q", args, &out, want)
		}
	}
}

package main

import "github.com/spf13/cobra"

func sessionsCommand() *cobra.Command { return nil }

package main

import "github.com/spf13/cobra"

func demoCommand() *cobra.Command { return nil }

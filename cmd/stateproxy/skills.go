package main

import "github.com/spf13/cobra"

func skillsCommand() *cobra.Command { return nil }

package main

import "github.com/spf13/cobra"

func pauseCommand() *cobra.Command { return nil }

func resumeCommand() *cobra.Command { return nil }

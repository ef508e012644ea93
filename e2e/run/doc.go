// Package run tests 'stateproxy run' as a process: its terminal, signals and exit code.
package run

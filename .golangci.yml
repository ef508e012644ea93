version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [comments, std-error-handling]
    paths: [node_modules, \.tools]
    rules:
      # Test helpers close the bodies that they return, which this linter cannot see.
      - path: _test\.go
        linters: [bodyclose]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/stateproxy/stateproxy]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

version: "2"

run:
  # `make lint` adds the tags of the slow tests.
  build-tags: [e2e]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [teardown]

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - gosec
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - noctx
    - nolintlint
    - nosprintfhostport
    - predeclared
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests start programs and open files at paths of their own making.
      - path: ^(test|hack)/|_test\.go$
        linters: [gosec]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

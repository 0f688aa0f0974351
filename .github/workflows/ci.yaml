name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # The test cluster has a real kubelet, which needs root.
      - name: Lint and test
        run: |
          sudo git config --global --add safe.directory "$GITHUB_WORKSPACE"
          sudo env "PATH=$PATH" CI=true .ci/run

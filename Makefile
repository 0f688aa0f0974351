SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := help

# Images hold a static binary alone, and one setting for all builds means one build cache.
export CGO_ENABLED := 0
export CLUSTER_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/teardown-test
export PATH := $(PATH):$(CLUSTER_CACHE)/tools/bin

CLUSTER := test/cluster/cluster
# Runs a command on the user's own cluster if one is named, else on the test cluster.
ON_CLUSTER = $(if $(E2E_KUBECONFIG),,go mod download && $(CLUSTER) with)
E2E = $(ON_CLUSTER) go test -tags e2e -count=1 -vet=off -parallel 8 -timeout 60m -v ./test/e2e
# The race detector compiles every dependency anew, so it is spared the packages without tests.
TESTED = $$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...)
TOOLS := tools
# Every build tag that a test is behind, so that none escapes the linters.
TAGS = $(shell grep -rh '^//go:build e2e' test | grep -oE '\w+' | grep -vxE 'go|build' | sort -u | paste -sd,)
SCRIPTS = $(shell git grep -lE '^\#(!.*bash| shellcheck shell)' -- ':!*.md')

.PHONY: help demo test unit e2e test-versions bench lint tools check-manifests reference

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-20s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: ## Show the function beside stock Kubernetes on a throwaway cluster (SVG=FILE draws it)
	@echo "Building the demo. The first run also builds its cluster, and takes some minutes."
	@hack/build.sh "the demo" -o bin/ ./test/demo ./cmd/teardown
	@$(CLUSTER) with bin/demo $(if $(SVG),-svg $(SVG))

# The end-to-end tests begin with those that have the cluster to themselves and mostly wait, so the unit tests run beside them.
test: ## Run the unit tests and the end-to-end tests
	@hack/tools.sh helm
	@$(MAKE) --no-print-directory --jobs=2 --keep-going unit e2e

unit: ## Run the unit tests with the race detector
	@hack/tools.sh helm
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race -vet=off $(TESTED)

e2e: ## Run the end-to-end tests (RUN=REGEXP picks some)
	@hack/tools.sh helm $(if $(E2E_KUBECONFIG),ko)
	$(E2E) $(if $(RUN),-run '$(value RUN)') | grep --line-buffered -vE '^=== (RUN|PAUSE|CONT)'

test-versions: ## Run the end-to-end tests on the oldest and the newest Kubernetes
	K8S_VERSION=1.30 $(MAKE) e2e
	K8S_VERSION=1.34 $(MAKE) e2e

# Rows that are picked replace only their own results. A cluster that fails does not lose the other's.
BENCH = bin/bench -results bin/bench-results $(if $(ROWS),-rows '$(value ROWS)') $(if $(REPEATS),-repeats $(REPEATS))
bench: ## Measure each row of docs/performance.md (ROWS=REGEXP, REPEATS=N, SVG=FILE)
	@hack/tools.sh helm
	go build -o bin/ ./test/bench ./cmd/...
	$(if $(ROWS),,rm -rf bin/bench-results)
	-if [[ -n $$($(BENCH) list kubelet) ]]; then NODES=kubelet $(CLUSTER) with $(BENCH) measure; fi
	-if [[ -n $$($(BENCH) list kwok) ]]; then NODES=kwok $(CLUSTER) with $(BENCH) measure; fi
	@$(BENCH) $(if $(SVG),-svg $(SVG)) report

# The cache holds absolute paths, so one that another checkout filled defeats the exclusions.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: tools ## Check all Go code, tests included, and the scripts
	go vet -tags $(TAGS) ./...
	golangci-lint run --build-tags $(TAGS) ./...
	shellcheck --external-sources $(SCRIPTS)

check-manifests: ## Fail if the manifests have drifted from the chart
	@hack/tools.sh helm
	deploy/render.sh --check

reference: ## Write the manual's generated pages from their sources
	UPDATE_SCRIPTS=1 go test -count=1 ./cmd/teardown -run '^(TestReferenceIsCurrent|TestExamplesAreWhatSuggestPrints)$$'

tools: ## Fetch the linters and release tools that are not on PATH
	@hack/tools.sh actionlint golangci-lint helm ko shellcheck

include $(wildcard test/*.mk hack/*.mk)

.PHONY: manifests release test-install lint-workflows

manifests: ## Render deploy/standalone.yaml and deploy/knative.yaml from the chart
	@hack/tools.sh helm
	deploy/render.sh

release: ## Build binaries, images, the chart and the manifests into dist/
	@hack/tools.sh helm ko
	hack/release.sh

test-install: ## The installs too slow for CI: Getting started, from a release, scaled to zero, without Knative
	@hack/tools.sh helm ko
	$(CLUSTER) install kwok
	$(E2E) -tags e2e,install -run '$(or $(value RUN),^TestInstall)'

lint: lint-workflows
lint-workflows: $(TOOLS)
	actionlint

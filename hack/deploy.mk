.PHONY: manifests release test-install lint-workflows

manifests: $(TOOLS) ## Render deploy/standalone.yaml and deploy/knative.yaml from the chart
	deploy/render.sh

release: $(TOOLS) ## Build binaries, images, the chart and the manifests into dist/
	hack/release.sh

test-install: $(TOOLS) ## The installs too slow for CI: from a release, scaled to zero, without Knative
	test/cluster/cluster install kwok
	$(E2E) -tags e2e,install -timeout 40m -run '^TestInstall'

lint: lint-workflows
lint-workflows: $(TOOLS)
	actionlint

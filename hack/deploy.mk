.PHONY: manifests release test-release lint-workflows

manifests: ## Render deploy/standalone.yaml and deploy/knative.yaml from the chart
	deploy/render.sh

release: ## Build binaries, images, the chart and the manifests into dist/
	hack/release.sh

test-release: ## Build a release from a clone, install it and run the main job (slow)
	test/cluster/cluster with go test -tags e2e,release -count=1 -timeout 40m ./test/e2e -run '^TestRelease'

lint: lint-workflows
lint-workflows:
	actionlint
